"""The building blocks of a paper: experiments, result cells, exhibits, claims, tables and the figure style."""

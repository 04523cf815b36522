"""What a paper is made of: experiments, cells, exhibits, claims, tables and the figure style."""

"""Running a selection of experiments, from the command line's flags to the report.

Start reading at `driver`, which is `artifact reproduce`. It uses `selection` to choose the models and the folder,
`preparation` and `preflight` to check the machine and download models, and `dag` to write the DVC stages. Each stage
runs `stage` in a process of its own, under DVC, as a local job (`jobs`) or on a cluster (`slurm`).
"""

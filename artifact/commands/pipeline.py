"""`artifact pipeline`."""


def pipeline() -> None:
    """Rewrite a clone's dvc.yaml, after an edit to params.yaml or to the exhibits."""
    from artifact.base import files
    from artifact.base.errors import UsageError
    from artifact.base.paths import CLONE
    from artifact.catalog import params_file
    from artifact.pipeline import dag
    from artifact.store.workspace import Workspace

    if CLONE is None:
        raise UsageError("Only a clone tracks a dvc.yaml. Elsewhere, each run writes its own.")
    files.write(CLONE / "dvc.yaml", dag.text(Workspace(CLONE, params_file.load(CLONE / "params.yaml"), "small")))
    print(f"Wrote {CLONE / 'dvc.yaml'}.")

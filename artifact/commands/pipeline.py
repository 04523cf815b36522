"""`artifact pipeline`."""


def pipeline() -> None:
    """Rewrite a clone's dvc.yaml, after an edit to params.yaml or to the exhibits."""
    from artifact.pipeline.selection import rewrite_tracked_pipeline

    print(f"Wrote {rewrite_tracked_pipeline()}.")

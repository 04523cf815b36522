"""The papers' claims, judged for each model. They never set the exit code."""

from collections.abc import Sequence
from dataclasses import dataclass

from artifact.countscope.claims import CLAIMS as COUNTSCOPE
from artifact.exhibits.cells import Cell
from artifact.pipeline.workspace import Workspace
from artifact.routing.claims import CLAIMS as ROUTING
from artifact.verify.evidence import Claim, Evidence, NotRunError, Outcome, Status

CLAIMS = [*ROUTING, *COUNTSCOPE]


@dataclass(frozen=True)
class Finding:
    claim: Claim
    model: str
    status: Status
    evidence: str


def assess(claim: Claim, evidence: Evidence) -> Outcome:
    try:
        return claim.rule(evidence)
    except NotRunError as missing:
        return "not-run", f"It needs {claim.paper}-{missing}."
    except (TypeError, KeyError, ValueError):  # Someone else's file may hold anything, such as #N/A.
        return "not-run", f"A cell of {', '.join(claim.exhibits)} is missing, or is not a number."


def findings(workspace: Workspace, cells: Sequence[Cell], dtype: str) -> list[Finding]:
    """A random-weight model supports no claim, and gets none."""
    params, roles = workspace.params, workspace.profile.models
    evidence = {
        (paper, model): Evidence(paper, model, dtype, (cell for cell in cells if cell.model == model), params)
        for paper in {claim.paper for claim in CLAIMS}
        for model in roles.of()
    }
    return [
        Finding(claim, model, *assess(claim, evidence[claim.paper, model]))
        for claim in CLAIMS
        for model in roles.of(*claim.roles)
        if not params.models[model].random_weights
    ]

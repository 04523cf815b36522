"""The papers' claims, judged twice for each model. They never set the exit code."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

from artifact.catalog import params_file
from artifact.catalog.papers import CLAIMS, PAPERS
from artifact.store.cells_file import read_cells
from artifact.study.cells import Cell
from artifact.study.claims import Claim, Evidence, NotRunError, Outcome, Rule, Status
from artifact.study.params import Params, Roles
from artifact.verify.changed_params import SHIPPED

ALL_MODELS = "all"


@dataclass(frozen=True)
class ClaimResult:
    claim: Claim
    model: str
    papers: Outcome  # Of the paper's own test.
    ours: Outcome  # After our controls.
    cells: Sequence[Cell] = ()  # Those that the two rules read.

    @property
    def papers_test(self) -> Status:
        return self.papers.status

    @property
    def status(self) -> Status:
        return self.ours.status

    @property
    def place(self) -> str:
        """Where the claim stands. One that does not has no place."""
        return "" if self.status != "holds" else "elsewhere" if self.ours.elsewhere else "paper"


def needed_with(exhibits: Collection[str]) -> list[str]:
    """Return the further exhibits that are needed to judge the claims about these."""
    needs = (name for claim in CLAIMS if set(claim.exhibits) <= set(exhibits) for name in claim.needs)
    return [name for name in dict.fromkeys(needs) if name not in exhibits]


def assess(claim: Claim, evidence: Evidence) -> ClaimResult:
    if claim.sequential and (spec := evidence.params.models.get(evidence.model)) and spec.parallel:
        reason = "Its attention and MLP run in parallel, so no MLP reads what attention has just written."
        return ClaimResult(claim, evidence.model, Outcome("not-applicable", reason), Outcome("not-applicable", reason))
    papers, read = _beyond_rounding(claim.papers_test, evidence), evidence.read
    ours = _beyond_rounding(claim.rule, evidence)
    return ClaimResult(claim, evidence.model, papers, ours, [evidence.cell(name) for name in read | evidence.read])


def _beyond_rounding(rule: Rule, evidence: Evidence) -> Outcome:
    """Apply a rule. It is inconclusive if rounding, a near tie or another seed could change the status."""
    evidence.read = {}
    outcome = _apply(rule, evidence)
    for change, other in evidence.other_outcomes() if outcome.status not in ("not-run", "inconclusive") else ():
        statuses = {outcome.status, _apply(rule, other).status}
        if len(statuses - {"not-run"}) > 1 and statuses & {"holds", "fails"}:
            return outcome._replace(status="inconclusive").adding(
                f"But that is too close to call: {change} could change it."
            )
    return outcome


def _apply(rule: Rule, evidence: Evidence) -> Outcome:
    try:
        return rule(evidence)
    except NotRunError as missing:
        return Outcome("not-run", str(missing))


def over_models(claim: Claim, each: dict[str, Outcome]) -> Outcome:
    """Sum up a claim about some models. Only the paper's own examples can refute it."""
    statuses = {model: outcome.status for model, outcome in each.items()}
    if examples := [model for model, status in statuses.items() if status == "holds"]:
        return Outcome("holds", f"It is true of {', '.join(examples)}.")
    if set(statuses.values()) == {"not-run"}:
        return next(iter(each.values()))
    if set(statuses.values()) == {"untestable"}:
        return Outcome("untestable", "It cannot be tested on any of these models.")
    if all(statuses.get(model) == "not-applicable" for model in claim.some_models):
        return Outcome("fails", f"It is true of none, not even {', '.join(claim.some_models)}.")
    return Outcome("inconclusive", "It is not shown of any of these models, but may be true of others.")


def findings(
    params: Params, roles: Roles, cells: Sequence[Cell], dtype: str, claims: Sequence[Claim] = CLAIMS
) -> list[ClaimResult]:
    """A random-weight model supports no claim, and gets none."""
    found = []
    evidence = {
        (paper, model): Evidence(paper, model, dtype, (cell for cell in cells if cell.model == model), params)
        for paper in {claim.paper for claim in claims}
        for model in roles.of()
    }
    for claim in claims:
        models = [model for model in roles.of(*claim.roles) if not params.models[model].random_weights]
        each = [assess(claim, evidence[claim.paper, model]) for model in models]
        if claim.some_models and len(each) > 1:
            papers = over_models(claim, {finding.model: finding.papers for finding in each})
            found.append(
                ClaimResult(claim, ALL_MODELS, papers, over_models(claim, {one.model: one.ours for one in each}))
            )
        found += each
    return found


@cache
def in_authors_runs() -> list[ClaimResult]:
    """Return the findings on the runs that the papers' own authors recorded on their checkpoints."""
    params = params_file.load(SHIPPED)
    return [
        finding
        for paper in PAPERS.values()
        if paper.published and (run := paper.published.authors_run)
        for finding in findings(
            params, params.profiles["paper"].models, [*read_cells(run).values()], "bf16", paper.claims
        )
        if finding.model != ALL_MODELS
    ]

"""Tests each claim twice on each model: with the paper's own test, and after our controls.

The results never set the exit code.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

from artifact.catalog import params_file
from artifact.catalog.papers import CLAIMS, PAPERS
from artifact.store.cells_file import read_cells
from artifact.study.cells import Cell
from artifact.study.claims import Claim, Decision, Evidence, NotRunError, Rule, Status, decide
from artifact.study.params import Params, Roles
from artifact.verify.changed_params import SHIPPED

ALL_MODELS = "all"


@dataclass(frozen=True)
class ClaimResult:
    """Both decisions on one claim, for one model or for `ALL_MODELS` together."""

    claim: Claim
    model: str
    papers: Decision  # By the paper's own test.
    ours: Decision  # After our controls.
    cells: Sequence[Cell] = ()  # The cells that the two rules read.

    @property
    def papers_test(self) -> Status:
        """Whether the paper's own evidence was reproduced."""
        return self.papers.status

    @property
    def status(self) -> Status:
        """Whether the claim stands after our controls."""
        return self.ours.status

    @property
    def place(self) -> str:
        """`paper` if the claim holds at the paper's tokens and layers, `elsewhere` if at others, or else empty."""
        return "" if self.status != "holds" else "elsewhere" if self.ours.elsewhere else "paper"


def needed_with(exhibits: Collection[str]) -> list[str]:
    """Return the further exhibits that are needed to test the claims about these exhibits."""
    needs = (name for claim in CLAIMS if set(claim.exhibits) <= set(exhibits) for name in claim.needs)
    return [name for name in dict.fromkeys(needs) if name not in exhibits]


def assess(claim: Claim, evidence: Evidence) -> ClaimResult:
    """Apply both of a claim's rules to one model's cells."""
    if claim.sequential and (spec := evidence.params.models.get(evidence.model)) and spec.parallel:
        decision = decide("not-applicable", "parallel_sublayers")
        return ClaimResult(claim, evidence.model, decision, decision)
    papers = _beyond_rounding(claim.papers_test, evidence)
    read = evidence.read
    ours = _beyond_rounding(claim.rule, evidence)
    return ClaimResult(claim, evidence.model, papers, ours, [evidence.cell(*key) for key in read | evidence.read])


def _beyond_rounding(rule: Rule, evidence: Evidence) -> Decision:
    """Apply a rule. The result is inconclusive if rounding, a near tie or another seed could change its status."""
    evidence.read = {}
    decision = _apply(rule, evidence)
    if decision.status not in ("not-run", "inconclusive"):
        for cause, exhibit, perturbed in evidence.perturbations():
            statuses = {decision.status, _apply(rule, perturbed).status}
            if len(statuses - {"not-run"}) > 1 and statuses & {"holds", "fails"}:
                return decision.overruled("inconclusive", "too_close", cause=cause, exhibit=exhibit)
    return decision


def _apply(rule: Rule, evidence: Evidence) -> Decision:
    try:
        decision = rule(evidence)
    except NotRunError as missing:
        decision = missing.decision
    return decision._replace(paper=evidence.paper)


def over_models(claim: Claim, by_model: dict[str, Decision]) -> Decision:
    """Combine the decisions on a claim about some models. Only the paper's own example models can refute it."""
    statuses = {model: decision.status for model, decision in by_model.items()}
    if examples := [model for model, status in statuses.items() if status == "holds"]:
        return decide("holds", "true_of_some_models", models=examples)
    if set(statuses.values()) == {"not-run"}:
        return next(iter(by_model.values()))
    if set(statuses.values()) == {"untestable"}:
        return decide("untestable", "testable_on_no_model")
    if all(statuses.get(model) == "not-applicable" for model in claim.some_models):
        return decide("fails", "true_of_no_model", examples=claim.some_models)
    return decide("inconclusive", "shown_on_no_model")


def findings(
    params: Params, roles: Roles, cells: Sequence[Cell], dtype: str, claims: Sequence[Claim] = CLAIMS
) -> list[ClaimResult]:
    """Test each claim on each model that it is about. Models with random weights are left out."""
    results = []
    evidence = {
        (paper, model): Evidence(paper, model, dtype, (cell for cell in cells if cell.model == model), params)
        for paper in {claim.paper for claim in claims}
        for model in roles.of()
    }
    for claim in claims:
        models = [model for model in roles.of(*claim.roles) if not params.models[model].random_weights]
        per_model = [assess(claim, evidence[claim.paper, model]) for model in models]
        if claim.some_models and len(per_model) > 1:
            papers = over_models(claim, {result.model: result.papers for result in per_model})
            ours = over_models(claim, {result.model: result.ours for result in per_model})
            results.append(ClaimResult(claim, ALL_MODELS, papers, ours))
        results += per_model
    return results


@cache
def in_authors_runs() -> list[ClaimResult]:
    """Return the results on the runs that the papers' authors recorded on their own checkpoints."""
    params, results = params_file.load(SHIPPED), []
    for paper in PAPERS.values():
        if paper.published and paper.published.authors_run:
            cells = list(read_cells(paper.published.authors_run).values())
            results += findings(params, params.profiles["paper"].models, cells, "bf16", paper.claims)
    return [result for result in results if result.model != ALL_MODELS]

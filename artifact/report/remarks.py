"""The sentences that accompany a run's verdicts: what its exit code means, its limits, and how it was made."""

from collections import Counter
from collections.abc import Iterator

from artifact.base.errors import Caution
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.store.results import available_exhibits
from artifact.store.workspace import Task
from artifact.verify.changed_params import shipped_seeds
from artifact.verify.review import Review
from artifact.verify.verdicts import Verdict

CAUTION = f"{Caution.__name__}: "


def meaning(review: Review, code: int) -> str:
    """Say what an exit code means for this run."""
    if code == 3 and review.stale and not review.incomplete:
        return "these results are stale, so they say nothing about the present code and parameters"
    if code == 3 and review.incomplete:
        return "incomplete: something that was asked for did not run"
    if code == 3:
        return (
            "nothing that sets the exit code was compared" if _compared_unpublished(review) else "nothing was compared"
        )
    if code == 1:
        return "a value differs"
    if not review.verdicts:
        return "all that was asked for ran"
    counts = Counter(verdict.status for verdict in review.verdicts)
    if counts["differs"] or counts["not-run"]:
        others = f"Of the others, {counts['differs']} differ and {counts['not-run']} did not run"
        return f"the cells that set the exit code ran and agree. {others}"
    apart = f", apart from {counts['rounding']} bf16 values that rounding can explain" if counts["rounding"] else ""
    if review.recorded:
        return f"the values derived from the recorded measurements agree with the committed ones{apart}"
    return f"all that was asked for ran and agrees{apart}"


def _compared_unpublished(review: Review) -> list[str]:
    """Return the exhibits in which a cell was compared with a value that the authors did not publish."""
    return list(dict.fromkeys(v.expected.exhibit for v in review.verdicts if v.cell and v.expected.unpublished))


def caveats(review: Review) -> Iterator[str]:
    """Yield the limits that a reader should keep in mind beside the counts of verdicts."""
    workspace, profile = review.workspace, review.workspace.profile
    if review.recorded:
        yield (
            "These are small models, and the expected values were derived from these same measurements. A match shows "
            "that our numbers follow from our raw data. `artifact reproduce` tests whether a new run gives them too."
        )
    elif profile.expected == "reference":
        yield "These are small models, compared with our own earlier run and not with the papers."
    yield from _about_precisions(review)
    for paper in PAPERS.values():
        judged = [verdict for verdict in review.verdicts if verdict.group == paper.name and verdict.cell]
        if judged and paper.published and paper.published.caveat:
            yield paper.published.caveat
            if matches := [verdict for verdict in judged if verdict.status == "match"]:
                weak = f"{sum(verdict.zero_would_match for verdict in matches):,} of the {len(matches):,}"
                yield f"{weak} {paper.name} matches are weak, because zero is also within their tolerance."
    if unpublished := ", ".join(_compared_unpublished(review)):
        yield f"The values expected in {unpublished} are recorded, not published, and never set the exit code."
    further = [name for name in available_exhibits(workspace) if name not in review.selected]
    if review.is_whole and further:
        yield f"No claim needs {', '.join(further)}, so they were left out. --all-controls adds them."
    if left_out := [seed for seed in shipped_seeds(workspace.name) if seed not in profile.seeds]:
        yield f"The selection leaves out the profile's seeds {', '.join(map(str, left_out))}."
    if profile.expected == "reference" and set(profile.seeds) != set(shipped_seeds(workspace.name)):
        yield "The reference run drew its samples with other seeds, so means may differ by chance."
    supported = review.decided_by_supporting_cells & {exhibit for exhibit, *_ in review.expected}
    if names := [name for name in review.selected if name in supported]:
        yield f"These exhibits have no headline cell, so their supporting cells set the exit code: {', '.join(names)}."


def _about_precisions(review: Review) -> Iterator[str]:
    undecisive = {verdict.dtype for verdict in review.verdicts if not verdict.decisive}
    if review.deciding_dtype == "fp32" and "bf16" in undecisive:
        yield "The bf16 cells do not set the exit code, because their rounding depends on the machine."
    in_fp32 = {(cell.exhibit, cell.model) for cell in (*review.cells, *review.checks) if cell.dtype == "fp32"}
    unchecked = dict.fromkeys(verdict.expected.exhibit for verdict in review.failures if verdict.panel not in in_fp32)
    if unchecked and not review.strict:
        yield (
            f"What differs in {', '.join(unchecked)} may be rounding, but there is no fp32 measurement to show it. "
            "`artifact reproduce` makes one, if fp32 fits the machine."
        )


def cautions(review: Review) -> list[str]:
    """Say which models were refused, which exhibits crashed or do not apply, and what measuring warned of."""
    lines = [f"{name} was not run. {reason}" for name, reason in review.workspace.refused.items()]
    lines += [f"{name} could not be made ({fault}). Please report this." for name, fault in review.undrawn.items()]
    specs = review.workspace.params.models
    for spec in (specs[key] for key in review.workspace.profile.models.of() if specs[key].parallel):
        patterns = {name: EXHIBITS[name].sequential for name in review.selected}
        if parts := ", ".join(name if keys == ".*" else f"part of {name}" for name, keys in patterns.items() if keys):
            lines.append(f"{spec.name} runs attention and the MLP in parallel, so these do not apply: {parts}.")
    measurements = review.results.measurements if review.results else {}
    for task, stored in measurements.items():
        said = [text.removeprefix(CAUTION) for text in stored.manifest.get("warnings", []) if text.startswith(CAUTION)]
        if stored.manifest.get("prompt_format") == "completion":
            said.append("It has no chat template, so each message went into the `completion` prompt of params.yaml.")
        lines += [f"{specs[task.model].name}: {text}" for text in said]
    return list(dict.fromkeys(lines))


def provenance(review: Review) -> list[str]:
    """Say which commits made the measurements, and anything that could make a result look newer than it is."""
    commits = _commits(review, [task for task in review.manifests if task not in review.recorded])
    lines = [*([f"Measured by commit {commits}."] if commits else []), *staleness(review), *devices(review)]
    for task, manifest in review.manifests.items():
        if review.results and (changed := review.results.changed_since(task)):
            lines.append(f"{task} was measured under earlier values of {', '.join(changed)}.")
        if failure := review.workspace.last_failure(task):
            earlier = "the earlier measurement" + (f" of {manifest['started'][:19]}" if "started" in manifest else "")
            lines.append(f"{task} is {earlier}, because a later attempt did not finish. {failure.reason}")
    return lines


def _commits(review: Review, tasks: list[Task]) -> str:
    return ", ".join(dict.fromkeys(review.manifests[task]["commit"] for task in tasks))


def devices(review: Review) -> list[str]:
    """Name every device that contributed. There may be several, because a fingerprint does not cover the device."""
    named = (name for manifest in review.manifests.values() for name in manifest["device"].split("; "))
    return [f"Measured on: {'; '.join(distinct)}."] if (distinct := sorted(set(named))) else []


def staleness(review: Review) -> Iterator[str]:
    """Say if any measurement is not the user's own and current one, because it is recorded or stale."""
    if review.recorded:
        yield f"These are our recorded measurements, made by commit {_commits(review, review.recorded)}."
    if review.stale:
        yield (
            f"{len(review.stale)} of the measurements were made with other code, parameters or weights than the "
            "present ones, and are read as they were stored. `artifact reproduce` measures them again."
        )


def interval_sentence(verdict: Verdict) -> str:
    """Say whether sampling alone could explain a difference."""
    cell, value = verdict.cell, verdict.expected.value
    if not cell or cell.low is None or cell.high is None or not isinstance(value, int | float):
        return "It has no interval."
    covers = "still covers" if cell.low <= value <= cell.high else "does not cover"
    return f"Its interval, {cell.low:.3g} to {cell.high:.3g}, {covers} the expected value."

"""What a reader must be told beside a run's verdicts: what its exit code means, its limits, and how it was made."""

from collections import Counter
from collections.abc import Iterator

from artifact.base.errors import Caution
from artifact.catalog.papers import EXHIBITS, PAPERS
from artifact.store.results import available_exhibits
from artifact.verify.changed_params import shipped_seeds
from artifact.verify.review import Review

CAUTION = f"{Caution.__name__}: "


def meaning(review: Review, code: int) -> str:
    """Say what an exit code means for this run."""
    if code == 3 and review.stale and not review.incomplete:
        return "these results are stale, so they say nothing of the present code and parameters"
    if code == 3:
        return "incomplete: something that was asked for did not run" if review.incomplete else "nothing was compared"
    if code == 1:
        return "a value differs"
    if not review.verdicts:
        return "all that was asked for ran"
    words = Counter(verdict.word for verdict in review.verdicts)
    if words["differs"] or words["not-run"]:
        others = f"Of the others, {words['differs']} differ and {words['not-run']} did not run"
        return f"the cells that set the exit code ran and agree. {others}"
    apart = f", apart from {words['rounding']} bf16 values that rounding can explain" if words["rounding"] else ""
    return f"all that was asked for ran and agrees{apart}"


def caveats(review: Review) -> list[str]:
    """What a summary says beside its counts."""
    profile, lines = review.workspace.profile, []
    if profile.expected == "reference":
        lines.append("These are small models, compared with our own earlier run and not with the papers.")
    lines += _about_precisions(review)
    for paper in PAPERS.values():
        judged = [verdict for verdict in review.verdicts if verdict.paper == paper.name and verdict.cell]
        if judged and paper.published and paper.published.caveat:
            lines.append(paper.published.caveat)
            if matches := [verdict for verdict in judged if verdict.word == "match"]:
                zeros = sum(verdict.zero_would_match for verdict in matches)
                lines.append(f"A result of zero would have earned {zeros} of {paper.name}'s {len(matches)} matches.")
    if review.is_whole and (
        further := [name for name in available_exhibits(review.workspace) if name not in review.selected]
    ):
        lines.append(f"No claim reads {', '.join(further)}, so they are left out. --all-controls adds them.")
    if left_out := [seed for seed in shipped_seeds(review.workspace.name) if seed not in profile.seeds]:
        lines.append(f"The selection leaves out the profile's seeds {', '.join(map(str, left_out))}.")
    if profile.expected == "reference" and set(profile.seeds) != set(shipped_seeds(review.workspace.name)):
        lines.append("The reference drew its samples from other seeds, so means may differ by chance.")
    if names := [
        name for name in review.selected if name in review.decided_by_supporting_cells & {k[0] for k in review.expected}
    ]:
        lines.append(f"Supporting cells decide where there is no headline cell: {', '.join(names)}.")
    return lines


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
    """Say what a reader must know about each model: what was refused, what does not apply, what measuring found."""
    lines = [f"{name} was not run. {reason}" for name, reason in review.workspace.refused.items()]
    lines += [f"{name} could not be made ({fault}). Please report this." for name, fault in review.undrawn.items()]
    specs = review.workspace.params.models
    for spec in (specs[key] for key in review.workspace.profile.models.of() if specs[key].parallel):
        patterns = {name: EXHIBITS[name].sequential for name in review.selected}
        parts = [name if cells == ".*" else f"part of {name}" for name, cells in patterns.items() if cells]
        if parts:
            lines.append(
                f"{spec.name} runs attention and the MLP in parallel, so these do not apply: {', '.join(parts)}."
            )
    for task, stored in review.results.measurements.items() if review.results else ():
        said = [text.removeprefix(CAUTION) for text in stored.manifest.get("warnings", []) if text.startswith(CAUTION)]
        if stored.manifest.get("prompt_format") == "completion":
            said.append("It has no chat template, so each message went into the `completion` prompt of params.yaml.")
        lines += [f"{specs[task.model].name}: {text}" for text in said]
    return list(dict.fromkeys(lines))


def provenance(review: Review) -> list[str]:
    """Say which commits measured, and all that could make a result seem newer than it is."""
    if review.results is None:
        return []
    stored = review.manifests
    commits = dict.fromkeys(manifest["commit"] for manifest in stored.values())
    lines = [f"Measured by commit {', '.join(commits)}.", *devices(review)] if commits else []
    lines += staleness(review)
    for task, manifest in stored.items():
        if changed := review.results.changed_since(task):
            lines.append(f"{task} was measured under earlier values of {', '.join(changed)}.")
        if failure := review.workspace.last_failure(task):
            since = f" of {manifest['started'][:19]}" if "started" in manifest else ""
            lines.append(
                f"{task} is the earlier measurement{since}, as a later attempt did not finish. {failure.reason}"
            )
    return lines


def devices(review: Review) -> list[str]:
    """A fingerprint leaves out the device, so one run's measurements may come from several."""
    named = (name for manifest in review.manifests.values() for name in manifest["device"].split("; "))
    return [f"Measured on: {'; '.join(distinct)}."] if (distinct := sorted(set(named))) else []


def staleness(review: Review) -> list[str]:
    if not review.stale:
        return []
    return [
        f"{len(review.stale)} of the measurements were made with other code, parameters or weights than the present "
        "ones, and are read as they were stored. `artifact reproduce` measures them again."
    ]

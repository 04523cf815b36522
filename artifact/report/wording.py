"""Turns the decisions of the claims' rules into sentences.

Each reason has a Jinja template under its name, either in the `wording.yaml` in its paper's folder or in the common
`templates/wording.yaml`. That file explains the format.
"""

from functools import cache
from pathlib import Path

from jinja2 import DictLoader, Environment, StrictUndefined

from artifact.base.near_ties import to_text
from artifact.base.paths import PACKAGE
from artifact.base.yaml_io import parse_yaml
from artifact.study.claims import Decision, Reason
from artifact.verify.claims import ClaimResult

COMMON = Path(__file__).with_name("templates") / "wording.yaml"
NOT_AS_STATED = "does not hold as stated"


def fmt(number: float, spec: str = "z.2f") -> str:
    """Format a number for a sentence. By default it has two decimals, and zero has no sign."""
    return format(number, spec)


@cache
def templates_of(paper: str) -> Environment:
    """Return a paper's templates and the common ones. Each reason has two: `<reason>/sentence` and `<reason>/key`."""
    sources: dict[str, str] = {}
    jinja = Environment(loader=DictLoader(sources), undefined=StrictUndefined)
    jinja.filters |= {"fmt": fmt, "text": to_text}
    for path in [COMMON, *PACKAGE.glob(f"papers/{paper}/**/wording.yaml")] if paper else [COMMON]:
        entries = parse_yaml(path.read_bytes(), str(path))
        jinja.globals |= vars(jinja.from_string(entries.pop("macros", "")).module)
        for reason, entry in entries.items():
            parts = entry if isinstance(entry, dict) else {"sentence": entry, "key": ""}
            sources |= {f"{reason}/{part}": source for part, source in parts.items()}
    return jinja


def _render(paper: str, reason: Reason, part: str = "sentence") -> str:
    return " ".join(templates_of(paper).get_template(f"{reason.name}/{part}").render(reason.figures).split())


def terms(paper: str) -> str:
    """Return a paragraph that defines the terms in a paper's sentences. It is the macro `terms`, if the paper has one."""
    return " ".join(templates_of(paper).from_string("{{ terms() if terms is defined }}").render().split())


def evidence(decision: Decision) -> str:
    """Return the sentences that give the figures behind one test's decision."""
    return " ".join(_render(decision.paper, reason) for reason in decision.reasons)


def key_evidence(result: ClaimResult) -> str:
    """Return a short form of the evidence of our test, for a list or table. It is never empty.

    It has the `key` of each reason that has one. If the main reason has none, its whole sentence takes that place.
    """
    ours = result.ours
    texts = [
        _render(ours.paper, reason, "key") or (_render(ours.paper, reason) if reason == ours.main_reason else "")
        for reason in ours.reasons
    ]
    if result.status == "holds" and ours.elsewhere:
        texts.append(f"We found it in {_render(ours.paper, ours.elsewhere)}.")
    return " ".join(filter(None, dict.fromkeys(texts)))


def evidence_of_both_tests(result: ClaimResult) -> str:
    """Return the evidence of the paper's test and of ours, or the one text if they share it."""
    papers, ours = evidence(result.papers), evidence(result.ours)
    return ours if papers == ours else f"By the paper's test: {papers} After our controls: {ours}"


def verdict(result: ClaimResult) -> str:
    """Return a claim's status after our controls, as every page and the terminal show it.

    It is the `status` of claims.csv, unless the claim holds only at another place than its own words name. Then it is,
    for example, "does not hold as stated: the commas hold the position".
    """
    if result.status == "holds" and result.ours.instead:
        return f"{NOT_AS_STATED}: {_render(result.ours.paper, result.ours.instead)}"
    return result.status


def split_verdict(text: str) -> tuple[str, str]:
    """Split a verdict into its status and any remark that follows, so that a page can emphasise the status."""
    status = NOT_AS_STATED if text.startswith(NOT_AS_STATED) else text.partition(" ")[0]
    return status, text.removeprefix(status)

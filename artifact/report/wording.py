"""Turns the decisions of the claims' rules into sentences."""

from artifact.study.claims import Outcome
from artifact.verify.claims import ClaimResult


def evidence(decision: Outcome) -> str:
    """Return the sentences that give the figures behind one test's decision."""
    return decision.evidence


def key_figure(decision: Outcome) -> str:
    """Return the one figure that says most about a decision, in a few words."""
    return decision.figure


def evidence_of_both_tests(result: ClaimResult) -> str:
    """Return the evidence of the paper's test and of ours, or the one text if they share it."""
    papers, ours = evidence(result.papers), evidence(result.ours)
    return ours if papers == ours else f"By the paper's test: {papers} After our controls: {ours}"


def place(result: ClaimResult) -> str:
    """Say where a claim holds: at the paper's tokens and layers, or at which others."""
    return f"elsewhere: {result.ours.elsewhere}" if result.place == "elsewhere" else result.place

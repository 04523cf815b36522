"""The list of papers, and their stimuli, experiments, exhibits and claims by name.

Tables and reports follow the order here: the published papers, then our controls on them, and then the papers that
run apart, in profiles of their own.
"""

from dataclasses import replace

from artifact.papers import countscope, followup, routing
from artifact.study.experiment import CONTROLS, Experiment

PAPERS = {paper.name: paper for paper in (routing.PAPER, countscope.PAPER, followup.PAPER)}


def _shared(members: list[Experiment]) -> Experiment:
    """Join the papers' contributions into one stage. It takes its stimuli from the member that runs first."""
    in_order = sorted(members, key=lambda member: member.changes_weights)
    read = [name for member in in_order for name in member.params]
    return replace(
        in_order[0],
        entry=f"{__name__}:SHARED_CONTROLS.measure_members",
        params=(*dict.fromkeys(read), "profiles.{profile}.models"),  # A model's roles decide which members run.
        roles=tuple(dict.fromkeys(role for member in members for role in member.roles)),
        members=tuple(in_order),
        changes_weights=in_order[-1].changes_weights,
        on_request=True,  # No claim reads its results.
        upgrades={version: upgrade for member in members for version, upgrade in member.upgrades.items()},
    )


_main = [paper for paper in PAPERS.values() if not paper.apart]
_apart = [paper for paper in PAPERS.values() if paper.apart]
_controls = [control for paper in PAPERS.values() for control in paper.controls]
_control_exhibits = [exhibit for paper in PAPERS.values() for exhibit in paper.control_exhibits]
SHARED_CONTROLS = _shared([control for control in _controls if control.name == CONTROLS])

EXPERIMENTS = {experiment.name: experiment for paper in _main for experiment in paper.experiments}
EXPERIMENTS[CONTROLS] = SHARED_CONTROLS
EXPERIMENTS |= {control.name: control for control in _controls if control.name != CONTROLS}
OF_THE_PAPERS = list(EXPERIMENTS)  # The experiments on the published papers, with our controls.
EXPERIMENTS |= {experiment.name: experiment for paper in _apart for experiment in paper.experiments}

EXHIBITS = {exhibit.id: exhibit for paper in _main for exhibit in paper.exhibits}
EXHIBITS |= {exhibit.id: exhibit for exhibit in _control_exhibits if CONTROLS in exhibit.reads}
EXHIBITS |= {exhibit.id: exhibit for exhibit in _control_exhibits if CONTROLS not in exhibit.reads}
EXHIBITS |= {exhibit.id: exhibit for paper in _apart for exhibit in paper.exhibits}

STIMULI = {stimuli.name: stimuli for paper in PAPERS.values() for stimuli in paper.stimuli}
CLAIMS = [claim for paper in PAPERS.values() for claim in paper.claims]
ROLES = {name: role for paper in PAPERS.values() for name, role in paper.roles.items()}
APART = [name for paper in _apart for name in paper.roles]  # The roles that most profiles omit.

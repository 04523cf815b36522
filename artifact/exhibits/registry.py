"""Every exhibit, in the papers' order."""

import re
from dataclasses import replace

from artifact.controls.present import patching, probes
from artifact.controls.present import writer as writer_controls
from artifact.countscope.present import accuracy, counter, geometry, latent, localise, summary
from artifact.exhibits.exhibit import Exhibit
from artifact.routing.params import full_seeds
from artifact.routing.present import ablation, attention, behaviour, probe, prose, writer

_MODULES = (
    *(behaviour, attention, probe, writer, ablation, prose),
    *(accuracy, localise, counter, latent, geometry, summary),
    *(probes, writer_controls, patching),
)
PAPERS = ("routing", "countscope", "control")


def _place(exhibit: Exhibit) -> tuple[int, int, int]:
    numbered = re.fullmatch(r".*-([stf])(\d+)", exhibit.id)
    return PAPERS.index(exhibit.paper), *(("stf".index(numbered[1]), int(numbered[2])) if numbered else (3, 0))


def _with_seeds(exhibit: Exhibit) -> Exhibit:
    if exhibit.paper == "routing" and exhibit.id not in ("routing-t1", "routing-robustness"):
        return replace(exhibit, seeds=full_seeds)
    return exhibit


EXHIBITS = {
    each.id: _with_seeds(each) for each in sorted((each for module in _MODULES for each in module.EXHIBITS), key=_place)
}

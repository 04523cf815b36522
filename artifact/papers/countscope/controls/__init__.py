"""Our controls on the countscope paper's evidence. No published value is compared with them."""

from functools import partial

from artifact.papers.countscope import formats
from artifact.papers.countscope.controls.present import patching, search
from artifact.papers.countscope.params import READ_BY_EVERY_EXPERIMENT as READ
from artifact.study.experiment import CONTROLS, Experiment, Workload
from artifact.study.paper import exhibits_of

_control = partial(Experiment, roles=("lists", "images"), stimuli="lists", stimuli_for_vision="images")

EXPERIMENTS = [
    _control(
        CONTROLS,
        f"{__name__}.measure.patching:measure",
        # Not every model of the shared stage has an answer prefix, so the whole section is named.
        (*READ, "countscope.answer_prefix", "profiles.{profile}.controls"),
        sampled=True,
        size=lambda profile, seeds, image_tokens: Workload(
            500 + seeds * (60 * image_tokens * profile.images.series or 100 * profile.lists.series)
        ),
    ),
    _control(
        "controls-map",
        f"{__name__}.measure.search:measure",
        (*READ, "countscope.answer_prefix.{model}", "profiles.{profile}.controls.series", "claims.does_task"),
        size=lambda profile, seeds, image_tokens: Workload(profile.controls.series * seeds * 200 * (image_tokens + 22)),
        upgrades={2: formats.search},
    ),
]
EXHIBITS = exhibits_of(patching, search, ours=True)

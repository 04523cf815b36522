"""The choices of protocol that the paper leaves open, which docs/choices.md explains.

`CHOICES` maps each parameter to the stored tables that it affects, so that `artifact explain` can list the choices
behind a value. `ALTERNATIVES` gives another defensible value for each.
"""

from artifact.study.paper import Alternative

ANSWERS = ("phases", "answers", "reasoning", "setup", "unique_answers")
PATCHING = ("unpatched_digits", "patched_digits")
INTERNALS = ("lens", "top_five", "ablation", "attention", "sink", "probe", *PATCHING)

CHOICES = {
    "routing.stimuli.formats": ("phases", "answers", "lens"),
    "routing.stimuli.intruder_index": ("phases", "answers", "attention", "sink", "lens"),
    "routing.method.ridge_alpha": ("probe", "held", "untrained", "fixed_probe", "fixed_readings"),
    "routing.method.probe_from": ("probe", "untrained", "fixed_probe", "fixed_readings"),
    "routing.method.probe_unique_to": ("probe",),
    "routing.method.answer_tokens": ("phases", "answers", "setup"),
    "routing.method.sweep_tokens": ("answers", "structure", "prompts", "unique_answers"),
    "routing.method.greatest_digit": ("lens", "ablation", "whole_numbers", "prompts", *PATCHING),
    "routing.method.early_depth": ("lens",),
    "routing.models.{model}.intervened": ("lens", "ablation", "ablations"),
    "routing.models.{model}.table_5_layer": ("lens",),
    "routing.models.{model}.repetition_penalty": (*ANSWERS, "structure"),
    "routing.models.{model}.failing_n": ("setup", "lens", "ablation", "reasoning", "ablations", "whole_numbers"),
    "models.{model}.date": (*ANSWERS, *INTERNALS),
    "models.{model}.revision": (*ANSWERS, *INTERNALS),
}

# What `artifact sweep --vary choices` tries. A revision has no alternative that serves every model.
ALTERNATIVES = [
    Alternative(setting, ("routing",))
    for setting in (
        "routing.stimuli.formats.comma.hint=",
        "routing.stimuli.intruder_index=5",
        "routing.method.ridge_alpha=1",
        "routing.method.probe_from=5",
        "routing.method.probe_unique_to=15",
        "routing.method.answer_tokens=8",
        "routing.method.sweep_tokens=16",
        "routing.method.greatest_digit=9",
        "routing.method.early_depth=30",
        "routing.models.*.intervened=null",
        "routing.models.*.table_5_layer=null",
        "routing.models.*.repetition_penalty=1.0",
        "routing.models.*.failing_n=null",
        "models.*.date=02 May 2026",
    )
]

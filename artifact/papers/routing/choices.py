"""The stored tables that each choice of docs/choices.md bears on."""

ANSWERS, INSIDE = ("phases", "answers", "reasoning", "setup"), ("lens", "ablation", "attention", "probe")

CHOICES = {
    "routing.stimuli.formats": ("phases", "answers", "lens"),
    "routing.stimuli.intruder_index": ("phases", "answers", "attention"),
    "routing.method.ridge_alpha": ("probe", "untrained", "fixed_probe", "fixed_readings"),
    "routing.method.probe_from": ("probe", "untrained", "fixed_probe", "fixed_readings"),
    "routing.method.probe_unique_to": ("probe",),
    "routing.method.answer_tokens": ("phases", "answers", "setup"),
    "routing.method.sweep_tokens": ("answers", "structure", "prompts"),
    "routing.method.greatest_digit": ("lens", "ablation", "whole_numbers", "prompts"),
    "routing.method.early_depth": ("lens",),
    "routing.models.{model}.intervened": ("lens", "ablation", "ablations"),
    "routing.models.{model}.table_5_layer": ("lens",),
    "routing.models.{model}.repetition_penalty": (*ANSWERS, "structure"),
    "routing.models.{model}.failing_n": ("setup", "lens", "ablation", "reasoning", "ablations", "whole_numbers"),
    "models.{model}.date": (*ANSWERS, *INSIDE),
    "models.{model}.revision": (*ANSWERS, *INSIDE),
}

"""followup-repair: each intervention's accuracy on new lists with spaces, and the harm that it does elsewhere.

Stored tables name the intervention in the column `remedy`.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.present.shared import WORDING, accuracy, averaged, bounds, dots, rows_of, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, View, panel_table, together

INTERVENTIONS = {
    "none": "No intervention",
    "commas": "Adding commas to the prompt",
    "writer": "Zeroing a late MLP",
    "format": "Commas less spaces, at the last token",
    "items": "A comma less an item, at each item",
    "probe": "A probe's reading, sent to the digits",
    "length": "The same, with a probe that may read length",
}


def answer_cells(source: Source) -> Iterator[Cell]:
    """Yield each intervention's accuracy and verdict.

    The verdict is `helps` if it beats the model and any constant answer, and `mends` if it also fixes most lists.
    """
    commas = rows_of(source, "answers_commas_").query("remedy == 'none'").assign(remedy="commas")
    answers = pd.concat([rows_of(source, "answers_spaces_"), commas])
    floor = max(100 / answers["n"].nunique(), accuracy((), answers[answers["remedy"] == "none"], source).value)
    for name, rows in answers.groupby("remedy", sort=False):
        yield (overall := accuracy((name, "all", "accuracy"), rows, source))
        yield from (accuracy((name, wording, "accuracy"), some, source) for wording, some in rows.groupby("wording"))
        if name != "none":
            low = bounds(overall)[0]
            verdict = "no gain" if low <= floor else "mends" if low > 100 * source.params.claims.does_task else "helps"
            yield cell((name, "verdict"), "exact", verdict, rows)
        if rows["layer"].notna().all():
            yield cell((name, "layer"), "layer", int(rows["layer"].iloc[0]), rows)


def harm_cells(source: Source) -> Iterator[Cell]:
    """Yield how many right answers survive each intervention, and how much it changes the next token of plain text."""
    answers = rows_of(source, "answers_")
    were_right = answers.merge(answers.query("remedy == 'none' and answer == n")[["word", "n", "wording", "format"]])
    for name, texts in source["texts"].groupby("remedy", sort=False):
        key, rows = (name, "still_right"), were_right[were_right["remedy"] == name]
        yield accuracy(key, rows, source) if len(rows) else cell(key, "accuracy", None, texts)
        yield averaged((name, "same_token"), "accuracy", 100 * (texts["reply"] == texts["before"]), texts, source)
        yield averaged((name, "kl"), "logit", texts["kl"], texts, source)


@panel_table("Intervention", "Layer", "Verdict", "Right, %", "Still right, %", "Same token in text, %", "KL in text")
def table(panel: Panel) -> Iterator[list[str]]:
    """Lay out a row for each intervention."""
    for name, label in INTERVENTIONS.items():
        keys = [(name, "all", "accuracy"), (name, "still_right"), (name, "same_token")]
        rates = (with_interval(panel, *key, form=".0f") for key in keys)
        layer, verdict = (panel.text((name, part)) for part in ("layer", "verdict"))
        yield [label, layer, verdict, *rates, panel.text((name, "kl"), ".2f")]


def finding(panel: Panel) -> str:
    """Summarise one model's result for the front page."""
    right = {name: f"{panel.text((name, 'all', 'accuracy'), '.0f')} %" for name in INTERVENTIONS}
    best = max(("writer", "format", "items", "probe"), key=lambda name: panel[name, "all", "accuracy"])
    return (
        f"{right['none']} of new lists with spaces get the right answer, and {right['commas']} once commas are added. "
        f"The best of four untrained edits gives {right[best]} ({INTERVENTIONS[best].lower()}). "
        "No trained edit was tried."
    )


def figure(view: View) -> Any:
    """Draw two plots for each model: accuracy by wording, and what each intervention leaves unchanged."""
    drawn, axes = plots.grid(2 * len(view.panels), columns=2, size=(4.2, 3))
    for gain, harm, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        wordings = panel.along("none", WORDING, "accuracy")
        for index, (wording, marker) in enumerate(zip(wordings, cycle(plots.MARKERS))):
            colour = "black" if wording == "all" else plots.COLOURS[(index - 1) % len(plots.COLOURS)]
            look = {"color": colour, "marker": marker, "label": f"wording: {wording}"}
            keys = ((name, wording, "accuracy") for name in INTERVENTIONS)
            dots(gain, panel, keys, 0.25 - 0.65 * index / len(wordings), **look)
        still_right, same_token = ([(name, part) for name in INTERVENTIONS] for part in ("still_right", "same_token"))
        dots(harm, panel, still_right, 0.12, color=plots.PURPLE, marker="v", label="lists that were right")
        dots(harm, panel, same_token, -0.12, color=plots.GREY, marker="x", label="next tokens of ordinary text")
        gain.set(title=f"{panel.name}: new lists with spaces", xlabel="Right answers, %")
        harm.set(title="What is left as it was", xlabel="%")
        for ax, labels in ((gain, [*INTERVENTIONS.values()]), (harm, [""] * len(INTERVENTIONS))):
            ax.set_yticks(-np.arange(len(labels)), labels)
            ax.hlines(-np.arange(len(labels) - 1) - 0.5, -4, 104, color="0.9", lw=0.6)
            ax.set(xlim=(-4, 104), ylim=(0.5 - len(labels), 0.5))
    return drawn


EXHIBITS = [
    Exhibit(
        "followup-repair",
        "Generated answers to lists with spaces, of new words and counts, under each intervention. Its harm is "
        "measured on the lists of either format that were right without it, and on ordinary text.",
        {"followup-repair": together(answer_cells, harm_cells)},
        table=table,
        figure=figure,
        finding=finding,
    )
]

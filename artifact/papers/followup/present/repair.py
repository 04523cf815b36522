"""followup-repair: each remedy's accuracy on new lists with spaces, and its harm elsewhere."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from artifact.papers.followup.present.shared import averaged, bounds, dots, rows_of, with_interval
from artifact.study import plots
from artifact.study.cells import Cell, cell
from artifact.study.exhibit import Exhibit, Panel, Source, Table, View, together

REMEDIES = {
    "none": "No remedy",
    "commas": "Adding commas to the prompt",
    "writer": "Zeroing a late MLP",
    "format": "Commas less spaces, at the last token",
    "items": "A comma less an item, at each item",
    "probe": "A probe's reading, sent to the digits",
    "length": "The same, with a probe that may read length",
}


def accuracy(name: str, rows: pd.DataFrame, source: Source) -> Cell:
    return averaged(name, "accuracy", 100 * (rows["answer"] == rows["n"]), rows, source)


def answer_cells(source: Source) -> Iterator[Cell]:
    """A remedy helps if it beats the model and any constant answer, and mends if it is also right on most lists."""
    rows = rows_of(source, "answers_spaces_")
    rows = pd.concat([rows, rows_of(source, "answers_commas_").query("remedy == 'none'").assign(remedy="commas")])
    floor = max(100 / rows["n"].nunique(), accuracy("", rows[rows["remedy"] == "none"], source).value)
    for remedy, own in rows.groupby("remedy", sort=False):
        yield (whole := accuracy(f"{remedy}.all.accuracy", own, source))
        yield from (accuracy(f"{remedy}.{name}.accuracy", some, source) for name, some in own.groupby("wording"))
        if remedy != "none":
            low, most = bounds(whole)[0], 100 * source.params.claims.does_task
            yield cell(
                f"{remedy}.verdict", "exact", "no gain" if low <= floor else "mends" if low > most else "helps", own
            )
        if own["layer"].notna().all():
            yield cell(f"{remedy}.layer", "layer", int(own["layer"].iloc[0]), own)


def harm_cells(source: Source) -> Iterator[Cell]:
    rows, keys = rows_of(source, "answers_"), ["word", "n", "wording", "format"]
    were_right = rows.merge(rows.query("remedy == 'none' and answer == n")[keys], on=keys)
    for remedy, texts in source["texts"].groupby("remedy", sort=False):
        own = were_right[were_right["remedy"] == remedy]
        yield (
            accuracy(f"{remedy}.still_right", own, source)
            if len(own)
            else cell(f"{remedy}.still_right", "accuracy", None, texts)
        )
        yield averaged(f"{remedy}.same_token", "accuracy", 100 * (texts["reply"] == texts["before"]), texts, source)
        yield averaged(f"{remedy}.kl", "logit", texts["kl"], texts, source)


def table(view: View) -> Table:
    def rows(panel: Panel) -> Iterator[list[str]]:
        for name, label in REMEDIES.items():
            rates = (
                with_interval(panel, f"{name}.{part}", ".0f") for part in ("all.accuracy", "still_right", "same_token")
            )
            yield [
                label,
                panel.text(f"{name}.layer"),
                panel.text(f"{name}.verdict"),
                *rates,
                panel.text(f"{name}.kl", ".2f"),
            ]

    header = ["Remedy", "Layer", "Verdict", "Right, %", "Still right, %", "Same token in text, %", "KL in text"]
    return view.table(header, rows)


def finding(panel: Panel) -> str:
    def right(name: str) -> str:
        return f"{panel.text(f'{name}.all.accuracy', '.0f')} %"

    best = max(("writer", "format", "items", "probe"), key=lambda name: panel[f"{name}.all.accuracy"])
    return (
        f"{right('none')} of new lists with spaces get the right answer, and {right('commas')} once commas are added. "
        f"The best of four untrained edits gives {right(best)} ({REMEDIES[best].lower()}). No trained edit was tried."
    )


def figure(view: View) -> Any:
    drawn, axes = plots.grid(2 * len(view.panels), columns=2, size=(4.2, 3))
    for gain, harm, panel in zip(axes[::2], axes[1::2], view.panels, strict=True):
        wordings = panel.parts(1, "none.")
        for index, wording in enumerate(wordings):
            colour = "black" if wording == "all" else plots.COLOURS[(index - 1) % len(plots.COLOURS)]
            look = {
                "color": colour,
                "marker": plots.MARKERS[index % len(plots.MARKERS)],
                "label": f"wording: {wording}",
            }
            names = (f"{name}.{wording}.accuracy" for name in REMEDIES)
            dots(gain, panel, names, 0.25 - 0.65 * index / len(wordings), **look)
        kept = {
            "still_right": ("lists that were right", plots.PURPLE, "v"),
            "same_token": ("next tokens of ordinary text", plots.GREY, "x"),
        }
        for offset, (part, (label, colour, marker)) in zip((0.12, -0.12), kept.items(), strict=True):
            dots(harm, panel, (f"{name}.{part}" for name in REMEDIES), offset, color=colour, marker=marker, label=label)
        gain.set(title=f"{panel.name}: new lists with spaces", xlabel="Right answers, %")
        harm.set(title="What is left as it was", xlabel="%")
        for ax, labels in ((gain, [*REMEDIES.values()]), (harm, [""] * len(REMEDIES))):
            ax.set_yticks(-np.arange(len(REMEDIES)), labels)
            ax.hlines(-np.arange(len(REMEDIES) - 1) - 0.5, -4, 104, color="0.9", lw=0.6)
            ax.set(xlim=(-4, 104), ylim=(0.5 - len(REMEDIES), 0.5))
    return drawn


EXHIBITS = [
    Exhibit(
        "followup-repair",
        "Generated answers to lists with spaces, of new words and counts, under each remedy. Its harm is measured on "
        "the lists of either format that were right without it, and on ordinary text.",
        {"followup-repair": together(answer_cells, harm_cells)},
        table=table,
        figure=figure,
        finding=finding,
    )
]

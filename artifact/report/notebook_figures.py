"""Figures of patching results, for notebooks."""

import io
from typing import Any

import pandas as pd

from artifact.base.errors import UsageError
from artifact.report import scan_files
from artifact.study import plots

TITLES = {"p": "Patched", "null": "Null", "effect": "Patched minus null"}
LAYER_AXIS = "Layer whose input is patched"
MOST_INCHES, MOST_LABELS = 14, 90  # Along one side of an attention pattern.


def draw(table: pd.DataFrame) -> Any:
    """Return a figure of a table from `patch_map`, `scan` or `attention_pattern`. A flat result looks flat in it."""
    facts = table.attrs.keys() if isinstance(table, pd.DataFrame) and len(table) else None
    with plots.style():
        if facts is not None and {"site", "layer", "recovered"} <= set(table):
            figure = scan_files.draw(table)
        elif facts and {"n", "clean", "tokens"} <= facts:
            figure = _patch_map(table)
        elif facts and {"layer", "head"} <= facts:
            figure = _attention_pattern(table)
        else:
            raise UsageError("`draw` takes the table that `patch_map`, `scan` or `attention_pattern` returns.")

    def png() -> bytes:
        figure.savefig(out := io.BytesIO(), format="png", dpi=120, bbox_inches="tight")
        return out.getvalue()

    figure._repr_png_ = png  # Otherwise a notebook displays only the figures that pyplot made.
    return figure


def _patch_map(table: pd.DataFrame) -> Any:
    """Draw a curve over the layers if one position was patched, and otherwise heat maps of layer by position."""
    labels = [f"{at} {table.attrs['tokens'][at]!r}" for at in table["p"].columns]
    probability = f"P({table.attrs['n']})"
    if len(labels) == 1:
        figure, (ax,) = plots.grid(1, size=(4.6, 2.4))
        for name, colour in {"p": plots.BLUE, "null": plots.ORANGE}.items():
            ax.plot(table.index, table[name], "o-", color=colour, label=TITLES[name])
        ax.axhline(table.attrs["clean"], color=plots.GREY, ls="--", lw=0.9, label="Unpatched")
        ax.set(title=f"Token {labels[0]}", xlabel=LAYER_AXIS, ylabel=probability, ylim=(-0.02, 1))
        ax.legend()
        return figure
    figure, axes = plots.grid(len(TITLES), columns=1, size=(1.8 + 0.16 * len(labels), 2.3))
    for ax, (name, title) in zip(axes, TITLES.items(), strict=True):
        scale = {"cmap": "RdBu_r", "vmin": -1} if name == "effect" else {}
        image = plots.heat(ax, table[name], labels, table.index, written=False, **scale)
        ax.set_xticks(range(len(labels)), labels if ax is axes[-1] else [""] * len(labels), rotation=90)
        ax.set(title=title, ylabel=LAYER_AXIS)
        figure.colorbar(image, ax=ax, label=probability)
    axes[0].set_title(f"Patched (unpatched: {table.attrs['clean']:.2f})")
    return figure


def _attention_pattern(table: pd.DataFrame) -> Any:
    size = [min(MOST_INCHES, least + 0.13 * tokens) for least, tokens in ((2.6, table.shape[1]), (1.8, len(table)))]
    figure, (ax,) = plots.grid(1, size=(size[0], size[1]))
    image = plots.heat(ax, table, table.columns, table.index, written=False, origin="upper")
    for axis, labels, turn in ((ax.xaxis, table.columns, 90), (ax.yaxis, table.index, 0)):
        step = 1 + len(labels) // MOST_LABELS
        axis.set_ticks(
            range(0, len(labels), step),
            [label.encode("ascii", "backslashreplace").decode() for label in labels[::step]],
            rotation=turn,
        )
    title = f"Attention of head {table.attrs['head']} in layer {table.attrs['layer']}"
    ax.set(title=title, xlabel="Attended token", ylabel="Attending token")
    figure.colorbar(image, ax=ax, label="Attention weight")
    return figure

"""Drawing a map by layer and position."""

import io
from typing import Any

import pandas as pd

from artifact.base.errors import UsageError
from artifact.report import scan_files
from artifact.study import plots

TITLES = {"p": "Patched", "null": "Null", "effect": "Patched less null"}


def _shown_in_notebooks(figure: Any) -> Any:
    """A figure that pyplot did not make has no picture of its own in a notebook."""

    def png() -> bytes:
        figure.savefig(out := io.BytesIO(), format="png", dpi=120, bbox_inches="tight")
        return out.getvalue()

    figure._repr_png_ = png
    return figure


def draw(found: pd.DataFrame) -> Any:
    """Return a figure of what `patch_map` or `scan` gave. A flat map looks flat in either."""
    import matplotlib.style

    if isinstance(found, pd.DataFrame) and len(found) and {"site", "layer", "recovered"} <= set(found):
        with matplotlib.style.context(["default", plots.RC]):
            return _shown_in_notebooks(scan_files.draw(found))
    if not {"n", "clean", "tokens"} <= getattr(found, "attrs", {}).keys():
        raise UsageError("`draw` takes the table that `patch_map` or `scan` returns.")
    labels = [f"{at} {found.attrs['tokens'][at]!r}" for at in found["p"].columns]
    with matplotlib.style.context(["default", plots.RC]):
        if len(labels) == 1:
            figure, (ax,) = plots.grid(1, size=(4.6, 2.4))
            for name, colour in {"p": plots.BLUE, "null": plots.ORANGE}.items():
                ax.plot(found.index, found[name], "o-", color=colour, label=TITLES[name])
            ax.axhline(found.attrs["clean"], color=plots.GREY, ls="--", lw=0.9, label="Unpatched")
            ax.set(
                title=f"Token {labels[0]}",
                xlabel="Layer whose input is patched",
                ylabel=f"P({found.attrs['n']})",
                ylim=(-0.02, 1),
            )
            ax.legend()
            return _shown_in_notebooks(figure)
        figure, axes = plots.grid(len(TITLES), columns=1, size=(1.8 + 0.16 * len(labels), 2.3))
        for ax, (name, title) in zip(axes, TITLES.items(), strict=True):
            scale = {"cmap": "RdBu_r", "vmin": -1} if name == "effect" else {"cmap": plots.SEQUENTIAL, "vmin": 0}
            image = ax.imshow(found[name], origin="lower", aspect="auto", vmax=1, **scale)
            step = max(1, len(found) // 8)
            ax.set_yticks(range(0, len(found), step), found.index[::step])
            ax.set_xticks(range(len(labels)), labels if ax is axes[-1] else [""] * len(labels), rotation=90)
            ax.set(title=title, ylabel="Layer whose input is patched")
            figure.colorbar(image, ax=ax, label=f"P({found.attrs['n']})")
        axes[0].set_title(f"Patched (unpatched: {found.attrs['clean']:.2f})")
    return _shown_in_notebooks(figure)

"""The `paper` profile with a random-weight stand-in for each checkpoint."""

from pathlib import Path
from typing import Any, Literal

from artifact.errors import UsageError
from artifact.rehearsal.shapes import SHAPES

Size = Literal["narrow", "full-size"]
NARROW_BILLIONS = 0.01
NARROW_REPLY = 2  # In tokens. Random weights never end a reply themselves.
LABEL = "A rehearsal on random weights, not a result"


def rehearse(values: dict[str, Any], profile: dict[str, Any], size: Size, root: Path) -> None:
    """Edit the parameters in place. A narrow rehearsal has the samples of `smoke`."""
    for key in {key for models in profile["models"].values() for key in models}:
        if key not in SHAPES:
            raise UsageError(
                f"There is no stand-in for '{key}'. Rehearse with --model and some of: {', '.join(SHAPES)}."
            )
        spec = values["models"][key]
        spec |= {"name": f"Random {spec['name']}", "repo": str(root / "models" / key), "revision": size}
        spec |= {"random_weights": True, "billions": NARROW_BILLIONS if size == "narrow" else spec["billions"]}
    profile |= {"label": LABEL, "expected": "nothing"}
    if size == "narrow":
        values["routing"]["method"] |= dict.fromkeys(("answer_tokens", "sweep_tokens"), NARROW_REPLY)
        least = values["profiles"].get("smoke", profile)
        profile |= {name: least[name] for name in ("routing", "lists", "images", "controls", "token_budget")}
        if profile["seeds"] == values["profiles"]["paper"]["seeds"]:
            profile["seeds"] = least["seeds"]

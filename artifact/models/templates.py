"""A checkpoint's own chat template, rendered on a fixed date."""

from datetime import datetime
from functools import cache
from string import ascii_letters
from typing import Any

from artifact.base.errors import CannotRunError, one_line

# A template can be given no function, so this macro takes the place of transformers' `strftime_now`.
FIXED_CLOCK = (
    "{% macro strftime_now(pattern) %}{% for piece in pattern.split('%%') %}{% set made = namespace(text=piece) %}"
    "{% for code, value in date_codes.items() %}{% set made.text = made.text.replace(code, value) %}{% endfor %}"
    "{{ made.text }}{{ '' if loop.last else '%' }}{% endfor %}{% endmacro %}"
)


def render(reader: Any, turns: list[dict[str, Any]], date: str, **variables: Any) -> str:
    """`reader` is a tokenizer or a processor. The text ends where the reply begins."""
    template = reader.chat_template
    if isinstance(template, dict) and not (template := template.get("default")):
        raise CannotRunError("None of the chat templates is the default, so name one that is with --tokenizer.")
    if "strftime_now" in template:
        template = FIXED_CLOCK + template
    variables |= {"date_string": date, "date_codes": _date_codes(date)}
    named = {name: value for name, value in variables.items() if name in template}  # A processor warns of any other.
    try:
        return reader.apply_chat_template(
            turns, chat_template=template, tokenize=False, add_generation_prompt=True, **named
        )
    except Exception as error:  # A template is a program, and can raise anything.
        raise CannotRunError(
            f"The chat template fails ({one_line(error)}), so name another with --tokenizer."
        ) from None


@cache
def _date_codes(date: str) -> dict[str, str]:
    day = datetime.strptime(date, "%d %b %Y")
    return {code: day.strftime(code) for flag in ("", *"-_0^") for code in (f"%{flag}{each}" for each in ascii_letters)}

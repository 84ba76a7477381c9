"""The start form's fields, filled in with a stored input.

Each value gets a field that gives it back exactly, so one that is left alone never changes.
"""

import json
from dataclasses import dataclass
from datetime import date
from typing import Any

from django import forms

from ledger.base import values
from runs.engine.inputs import Parameters
from runs.pages.input_fields import Json, Lines, input_fields

# Django refuses a form of more than 1,000 fields or 2.5 MB, and a character may take 12 bytes.
MOST_FIELDS = 500
MOST_CHARACTERS = 150_000
ONE_LINE = 120
# A browser reads a number as a float.
MOST_DIGITS = 15


class Paragraphs(forms.CharField):
    """Text whose spaces count. A browser sends each of its line ends as CR LF."""

    def __init__(self) -> None:
        super().__init__(required=False, strip=False, widget=forms.Textarea({"rows": 5}))

    def clean(self, value: Any) -> str:
        text: str = super().clean(value)
        return text.replace("\r\n", "\n")


@dataclass(frozen=True)
class Filled:
    fields: dict[str, forms.Field]
    # The names of the values that no form could hold.
    left_out: list[str]


def filled_fields(parameters: Parameters, stored: dict[str, Any]) -> Filled:
    fields, left_out, room = input_fields(parameters), [], MOST_CHARACTERS
    for field in fields.values():
        field.required = False  # the agent's own check says what is missing
    for name, value in stored.items():
        if name not in fields and not parameters.takes_any:
            continue
        usual = fields.get(name) or Json(label=name, help_text="As JSON.", required=False)
        is_default = name in parameters.defaults and _alike(parameters.defaults[name], value)
        field = _holding(usual, value, is_default)
        fits = name in fields or (name.isprintable() and len(fields) < MOST_FIELDS)
        if fits and len(field.initial) <= room:
            fields[name], room = field, room - len(field.initial)
        else:
            fields.pop(name, None)
            left_out.append(values.storable(name))
    return Filled(fields, left_out)


def with_stored_parts(stored: Any, typed: Any) -> Any:
    """`typed`, but what reads the same keeps its stored type: a form has no Decimal or date."""
    if isinstance(stored, dict) and isinstance(typed, dict):
        return {
            key: with_stored_parts(stored[key], part) if key in stored else part
            for key, part in typed.items()
        }
    if isinstance(stored, list) and isinstance(typed, list):
        # An item may have moved, so it is looked for by how it reads, too.
        known = {values.as_json(item): item for item in stored}
        items = []
        for at, part in enumerate(typed):
            here = stored[at] if at < len(stored) else None
            like = here if _alike(here, part) else known.get(values.as_json(part), here)
            items.append(with_stored_parts(like, part))
        return items
    return stored if _alike(stored, typed) else typed


def _alike(first: Any, second: Any) -> bool:
    return values.as_json(first) == values.as_json(second)


def _holding(usual: forms.Field, value: Any, is_default: bool) -> forms.Field:
    """An empty field stands for the default, so any other empty value is spelled out as JSON."""
    field, text = usual, _as_typed(usual, value)
    if value in (None, "", []) and is_default:
        field.initial = ""
        return field
    is_text = isinstance(value, str) and type(usual) is forms.CharField
    if is_text and ("\n" in text or len(text) > ONE_LINE):
        field = Paragraphs()
        field.label, field.help_text = usual.label, usual.help_text
    if not (isinstance(field, Json) or _comes_back(field, text, value)):
        hint = "Its value is written here as JSON, so that nothing of it is lost."
        field = Json(label=usual.label, help_text=hint, required=False)
        text = _as_typed(field, value)
    if isinstance(field.widget, forms.Textarea):
        field.widget.attrs["rows"] = min(max(text.count("\n") + 1, len(text) // 40 + 1, 3), 12)
    field.initial = text
    return field


def _as_typed(field: forms.Field, value: Any) -> str:
    if isinstance(field, Json):
        text = values.as_json(value)
        return text if len(text) <= ONE_LINE else values.as_json(value, indent=2)
    if isinstance(field, forms.ChoiceField):
        return json.dumps(value, default=values.plain)
    if isinstance(field, Lines) and isinstance(value, list):
        return "\n".join(map(values.plain, value))
    return values.plain(value)


def _comes_back(field: forms.Field, text: str, value: Any) -> bool:
    """Whether a browser that is given `text` sends what the field cleans to `value`."""
    widget = field.widget
    if not text.strip() or "\r" in text or values.storable(text) != text:
        return False
    if isinstance(widget, forms.NumberInput) and len(text) > MOST_DIGITS:
        return False
    if "\n" in text and not isinstance(widget, forms.Textarea):
        return False
    try:
        if isinstance(widget, forms.DateInput) and date.fromisoformat(text).isoformat() != text:
            return False
        return _alike(field.clean(text), value)
    except (forms.ValidationError, ValueError):
        return False

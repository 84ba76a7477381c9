"""Form fields for an agent's input or a question's answer, from the types that check it."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.html import escape

from ledger.base import values
from runs.engine.inputs import Parameters
from runs.engine.waits.question_fields import resolved

_PLAIN: dict[str, type[forms.Field]] = {"integer": forms.IntegerField, "number": forms.FloatField}


class Lines(forms.CharField):
    widget = forms.Textarea({"rows": 4})

    def clean(self, value: Any) -> list[str] | None:
        lines = [line.strip() for line in super().clean(value).splitlines()]
        return list(filter(None, lines)) or None


class Json(forms.CharField):
    widget = forms.Textarea({"rows": 3})

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return json.loads(text) if text else None
        except (ValueError, RecursionError) as error:
            raise forms.ValidationError(
                f"Write this as JSON, like the example ({error})."
            ) from None


def input_fields(parameters: Parameters) -> dict[str, forms.Field]:
    """A field that is left empty cleans to None or "", and the agent's default applies."""
    fields = {}
    for name, checker in parameters.checkers.items():
        try:
            schema = checker.json_schema()
        except Exception:  # a type with no schema can still be given as JSON
            schema = {}
        if _is_decimal(checker.core_schema):
            schema = resolved(schema, schema)
        label = name.replace("_", " ").capitalize()
        required, default = name not in parameters.defaults, parameters.defaults.get(name)
        fields[name] = _described(schema, label, required, default)
    return fields


def _is_decimal(core: Mapping[str, Any]) -> bool:
    """Its JSON schema is that of `float | str` too. `core` may wrap it, as for `Decimal | None`."""
    return core["type"] == "decimal" or ("schema" in core and _is_decimal(core["schema"]))


def answer_fields(schema: dict[str, Any]) -> dict[str, forms.Field]:
    """The same, from the JSON schema of a question's model."""
    fields, model = {}, resolved(schema, schema)
    for name, part in model.get("properties", {}).items():
        title, usual = part.get("title", ""), name.replace("_", " ")
        # Pydantic's own title has a capital for every word.
        label = usual.capitalize() if title.lower() in ("", usual.lower()) else title
        required = name in model.get("required", ())
        fields[name] = _described(resolved(part, schema), label, required, part.get("default"))
    return fields


def _described(schema: dict[str, Any], label: str, required: bool, default: Any) -> forms.Field:
    kinds = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    kind = kinds[0] if len(kinds) == 1 else {}
    field, hint = _field(kind, required)
    field.label = label + ("" if required else " (optional)")
    example = (kind.get("examples") or schema.get("examples") or [None])[0]
    hints = [
        kind.get("description") or schema.get("description"),
        hint,
        "" if example is None else f"Such as {_as_typed(example)}.",
        "" if default is None else f"Default: {_as_typed(default)}.",
    ]
    # Django shows help text as markup.
    field.help_text = escape(" ".join(filter(None, hints)))
    return field


def _field(schema: dict[str, Any], required: bool) -> tuple[forms.Field, str]:
    kind = schema.get("type", "")
    if options := schema.get("enum") or (kind == "boolean" and [True, False]):
        words = {
            json.dumps(each): {True: "Yes", False: "No"}[each] if type(each) is bool else each
            for each in options
        }
        choices = [("", "—"), *words.items()]
        field = forms.TypedChoiceField(choices=choices, coerce=json.loads, required=required)
        return field, ""
    if kind in ("integer", "number"):
        return _PLAIN[kind](required=required), ""
    if schema.get("format") == "decimal":  # Kept as text, so that no digit is lost to a float.
        digits = forms.TextInput({"inputmode": "decimal"})
        return forms.CharField(required=required, widget=digits), ""
    if kind == "string":
        widget = forms.DateInput({"type": "date"}) if schema.get("format") == "date" else None
        return forms.CharField(required=required, widget=widget), ""
    if kind == "array" and schema.get("items", {}).get("type") == "string":
        return Lines(required=required), "One a line."
    return Json(required=required), "As JSON."


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else values.as_json(value)

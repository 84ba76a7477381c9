"""Checks an answer's values: by the question's model, or by its schema where that is all there is.

The run checks them once more with the model itself, so a check here may let too much through.
"""

import json
import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import UUID

from ledger.base import values
from runs.engine.errors import InvalidInput, Problem
from runs.engine.inputs import Fault, fault_from, refusal_for
from runs.models import Question

if TYPE_CHECKING:
    from pydantic import BaseModel

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_FORMATS = {"date": date, "date-time": datetime, "uuid": UUID, "decimal": Decimal}
_BOUNDS = {
    **{"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"},
    **{"minLength": "min_length", "maxLength": "max_length"},
    **{"minItems": "min_length", "maxItems": "max_length"},
}
_DEEPEST = 6  # since a model may hold itself


def schema_of(model: object) -> str:
    from pydantic import BaseModel, PydanticUserError, RootModel

    if not (isinstance(model, type) and issubclass(model, BaseModel)) or RootModel in model.__mro__:
        raise TypeError(f"fields must be a pydantic model with named fields, not {model!r:.100}")
    try:
        return values.encode(model.model_json_schema())
    except (PydanticUserError, values.Unstorable) as error:
        why = str(error).splitlines()[0]
        raise TypeError(f"No form can be built from {model.__name__}: {why}") from None


def resolved(part: Any, whole: Mapping[str, Any]) -> dict[str, Any]:
    """A part of a schema with its reference followed, and a Decimal's two forms made one."""
    if not isinstance(part, dict):
        return {}
    if "$ref" in part:
        part = whole.get("$defs", {}).get(part["$ref"].rpartition("/")[2], {}) | part
    kinds = [resolved(each, whole) for each in part.get("anyOf", [])]
    if [each.get("type") for each in kinds[:2]] == ["number", "string"]:
        kinds[:2] = [kinds[0] | {"type": "string", "format": "decimal"}]
    return {**part, "anyOf": kinds} if kinds else {**part}


def check_answer(question: Question, given: dict[str, Any]) -> None:
    schema = resolved(question.schema, question.schema or {})
    known = schema.get("properties", {})
    if not schema.get("additionalProperties"):  # pydantic would drop a misspelt name in silence
        clause = f"is not one of its fields ({', '.join(known) or 'none'})"
        _refuse(
            [
                Fault(name, f"{name!r:.100} {clause}", Problem("values", f"This {clause}."))
                for name in given
                if name not in known
            ]
        )
    try:
        read_values(_importable(question) or _model_from(schema, schema, _DEEPEST), given)
    except InvalidInput:
        raise
    except Exception:  # The model is at fault, so it is the run that fails, with the traceback.
        return


def read_values(model: "type[BaseModel]", given: dict[str, Any]) -> dict[str, Any]:
    """Strict, but as JSON, just as a run's input is."""
    from pydantic import ValidationError

    try:
        read = model.model_validate_json(json.dumps(given, default=values.plain), strict=True)
    except ValidationError as error:
        _refuse([_fault(given, each) for each in error.errors()])
        raise
    dumped: dict[str, Any] = _storable(read.model_dump())
    return dumped


def _storable(value: Any) -> Any:
    """A Decimal or a date stays one. What can't be stored, such as an Enum, takes its JSON form."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _storable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(each) for each in value]
    return value if isinstance(value, Decimal | date | UUID | bytes) else to_jsonable_python(value)


def _fault(given: dict[str, Any], error: Mapping[str, Any]) -> Fault:
    if not error["loc"]:
        said = error["msg"].removeprefix("Value error, ").rstrip(".")
        return Fault("", said, Problem("values", f"{said[:1].upper()}{said[1:]}."))
    name, *within = error["loc"]
    if error["type"] == "missing" and not within:
        return Fault(name, f"{name} is missing", Problem("values", "This is missing.", (name,)))
    return fault_from(name, given.get(name), {**error, "loc": tuple(within)})


def _refuse(faults: list[Fault]) -> None:
    if faults:
        raise refusal_for(faults, "Bad values", f"values.{faults[0].where}".rstrip("."))


def _importable(question: Question) -> "type[BaseModel] | None":
    """Not one that is defined in a function, nor one that a deploy has changed since."""
    with suppress(Exception):
        model: type[BaseModel] = pkgutil.resolve_name(question.model_path)
        if values.same(schema_of(model), question.schema_json):
            return model
    return None


def _model_from(part: dict[str, Any], whole: dict[str, Any], depth: int) -> "type[BaseModel]":
    from pydantic import Field, create_model

    fields: dict[str, Any] = {
        f"field_{number}": (
            _annotation(each, whole, depth),
            Field(... if name in part.get("required", ()) else None, alias=name),
        )
        for number, (name, each) in enumerate(part.get("properties", {}).items())
    }
    return create_model("Values", **fields)


def _annotation(part: Any, whole: dict[str, Any], depth: int) -> Any:
    from pydantic import Field

    part = resolved(part, whole) if depth else {}
    kind: Any = part.get("type")
    if "anyOf" in part:
        kinds = [each for each in part["anyOf"] if each.get("type") != "null"]
        only = _annotation(kinds[0], whole, depth - 1) if len(kinds) == 1 else Any
        return only | None if len(kinds) < len(part["anyOf"]) else only
    if options := part.get("enum") or ("const" in part and [part["const"]]):
        return Literal[tuple(options)]
    if "properties" in part:
        return _model_from(part, whole, depth - 1)
    if kind == "array":
        base: Any = list[_annotation(part.get("items"), whole, depth - 1)]  # type: ignore[misc]
    elif not (base := _FORMATS.get(part.get("format", "")) or _TYPES.get(str(kind))):
        return Any
    bounds = {ours: part[theirs] for theirs, ours in _BOUNDS.items() if theirs in part}
    if base is Decimal:  # whose schema has its bounds as floats
        bounds = {name: Decimal(str(each).removesuffix(".0")) for name, each in bounds.items()}
    if base is str and "pattern" in part:
        bounds["pattern"] = part["pattern"]
    return Annotated[base, Field(**bounds)]

"""The fields that a model is asked to add to each record."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, create_model

from runs.agents.enrichment import contacts
from runs.engine import RunContext, Upload
from runs.llm import record_loop

_TYPES = {"text": str, "integer": int, "number": FiniteFloat, "boolean": bool}

Name = Annotated[str, Field(pattern=r"\S", max_length=100)]
Kind = Literal["text", "integer", "number", "boolean"] | Annotated[list[Name], Field(min_length=1)]
Instructions = Annotated[
    str, Field(pattern=r"\S", max_length=20_000, description="What a model should work out.")
]
Fields = Annotated[
    dict[Name, Kind],
    Field(
        min_length=1,
        max_length=100,
        description="What to add: each is text, integer, number, boolean or a list of choices.",
        examples=[{"language": "text", "segment": ["home", "business"]}],
    ),
]
Concurrency = Annotated[int, Field(ge=1, le=64, description="Records with the model at once.")]
Rate = Annotated[
    int, Field(ge=1, le=1_000_000, description="The most that the model is sent, by all workers.")
]
Workers = Annotated[int, Field(ge=1, le=32, description="Workers that share the file.")]


def plan(file: Upload, instructions: str | None, fields: Fields | None, **_: Any) -> dict[str, str]:
    if bool(instructions) != bool(fields):
        raise ValueError("instructions and fields go together: give both, or neither")
    if len(file) and not file.columns:
        raise ValueError("none of its lines is a JSON object with a field. Mend them first")
    if not fields:
        return contacts.planned(file.columns, file.meanings)
    if taken := {name.lower() for name in fields} & {name.lower() for name in file.columns}:
        raise ValueError(f"the file already has a column named {min(taken)!r}")
    return dict.fromkeys(
        file.columns, f"Kept, and shown to the model, which adds {', '.join(fields)}"
    )


def by_model(
    run: RunContext, instructions: str, fields: Fields
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    lookups: list[Callable[..., Any]] = [
        contacts.check_email,
        contacts.check_phone,
        contacts.check_country,
    ]
    loop = record_loop(run, instructions, _answer(fields), lookups)
    return lambda record: {**record, **loop(record)}


def _answer(fields: Fields) -> type[BaseModel]:
    # By alias, since a column may have any name.
    declared: dict[str, Any] = {
        f"field_{number}": (
            _TYPES[kind] if isinstance(kind, str) else Literal[tuple(kind)],
            Field(alias=name, title=name),
        )
        for number, (name, kind) in enumerate(fields.items())
    }
    return create_model("Fields", **declared)

"""An error as JSON. Hooks get the copy that is made from it, the first time and on each replay."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.exceptions import FallbackExceptionGroup
from pydantic_ai.messages import ModelRequestAttempt
from pydantic_core import InitErrorDetails, PydanticCustomError

from ledger.base.redaction import MASK, describe, safe_text

LONGEST_TEXT = 10_000
MOST_ITEMS = 100
DEEPEST = 6
_ATTEMPTS = TypeAdapter(list[ModelRequestAttempt])


def stored(error: BaseException) -> dict[str, Any]:
    """Its classes, its message and whichever attributes are plain data, with secrets taken out."""
    found = {name: value for name, value in vars(error).items() if not name.startswith("_")}
    if isinstance(error, OSError) and error.errno:
        found |= {name: getattr(error, name) for name in ("errno", "strerror")}
        found |= {"filename": error.filename} if error.filename else {}
    if isinstance(headers := found.get("headers"), dict):  # the others may hold a session
        found["headers"] = {name: value for name, value in headers.items() if "retry" in str(name)}
    saved: dict[str, Any] = {
        "classes": [_name(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)],
        "message": _message(error),
        "attributes": {},
    }
    for name, value in found.items():
        with suppress(TypeError):
            saved["attributes"][name] = _plain(value)
    with suppress(TypeError):
        saved["args"] = _plain(error.args)
    if isinstance(error, BaseExceptionGroup):
        saved["message"] = _plain(error.message)
        saved["group"] = [stored(each) for each in error.exceptions]
    if isinstance(error, FallbackExceptionGroup):
        saved["attempts"] = _ATTEMPTS.dump_python(list(error.attempts), mode="json")
        redact_attempts(saved["attempts"])
    if isinstance(error, ValidationError):
        saved["message"], saved["problems"] = error.title, list(_problems(error))
    return saved


def redact_attempts(attempts: list[dict[str, Any]]) -> None:
    """The library's record of the models that failed quotes their errors."""
    for attempt in attempts:
        attempt["error"] = _plain(attempt.get("error"))


def restored(saved: dict[str, Any]) -> Exception:
    """Only a class that is loaded already is used, so stored data never imports anything."""
    if "problems" in saved:
        problems = [
            InitErrorDetails(type=PydanticCustomError(kind, said), loc=tuple(where), input=given)
            for kind, said, where, given in saved["problems"]
        ]
        return ValidationError.from_exception_data(saved["message"], problems)
    loaded = {_name(kind): kind for kind in _classes(Exception)}
    for kind in (loaded[name] for name in saved["classes"] if name in loaded):
        if copies := list(_copies(kind, saved)):
            return next((each for each in copies if str(each) == saved["message"]), copies[0])
    return Exception(saved["message"])


def _copies(kind: type[Exception], saved: dict[str, Any]) -> Iterator[Exception]:
    for args in (saved.get("args", [saved["message"]]), [saved["message"]]):
        with suppress(Exception):
            if "group" in saved:
                args = [saved["message"], [restored(each) for each in saved["group"]]]
            copy = kind.__new__(kind, *args)
            copy.args = tuple(args)
            for name, value in saved["attributes"].items():
                setattr(copy, name, value)
            if isinstance(copy, FallbackExceptionGroup):
                copy.attempts = _ATTEMPTS.validate_python(saved["attempts"])
            str(copy)  # which may need an attribute that could not be stored
            yield copy


def _classes(kind: type[Exception]) -> Iterator[type[Exception]]:
    yield kind
    for each in type.__subclasses__(kind):
        yield from _classes(each)


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _message(error: BaseException) -> str:
    try:
        return safe_text(str(error), LONGEST_TEXT)
    except Exception:
        return describe(error)


def _problems(error: ValidationError) -> Iterator[list[Any]]:
    for each in error.errors()[:MOST_ITEMS]:
        given = None
        with suppress(TypeError):
            given = _plain(each["input"])
        yield [*_plain([each["type"], each["msg"], each["loc"]]), given]


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return safe_text(value, LONGEST_TEXT)
    if value is None or type(value) in (bool, int) or (type(value) is float and abs(value) < 1e300):
        return value
    if isinstance(value, list | tuple | dict) and len(value) <= MOST_ITEMS and depth < DEEPEST:
        if not isinstance(value, dict):
            return [_plain(each, depth + 1) for each in value]
        return {str(name): _member(str(name), each, depth + 1) for name, each in value.items()}
    raise TypeError("not plain data")


def _member(name: str, value: Any, depth: int) -> Any:
    """Some secrets are known only by the name that they stand under."""
    plain = _plain(value, depth)
    if not isinstance(plain, str):
        return plain
    pair = f'"{name}": "{plain}"'
    return plain if safe_text(pair, len(pair)) == pair else MASK

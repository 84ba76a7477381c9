"""The stored form of every value: JSON text, with tags for what JSON lacks. Nothing is pickled.

A tag is an object whose only key starts with `$`, such as {"$decimal": "1.10"}. A dict that looks
like one is stored as {"$dict": [[key, value], ...]}, so data is never mistaken for a tag.
"""

import json
import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

MAX_CHARACTERS = 64_000_000
MAX_DEPTH = 100

_SURROGATE = re.compile("[\ud800-\udfff]")
_NEVER_TAGGED = frozenset({str, bool, type(None)})
_READERS: dict[str, Callable[[Any], Any]] = {
    "$bytes": b64decode,
    "$date": date.fromisoformat,
    "$datetime": datetime.fromisoformat,
    "$decimal": Decimal,
    "$dict": dict,
    "$int": lambda digits: int(digits, 16),
    "$str": lambda text: b64decode(text).decode("utf-8", "surrogatepass"),
    "$uuid": UUID,
}


class Unstorable(ValueError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path: list[str | int] = []

    def __str__(self) -> str:
        path = "".join(f"[{part!r}]" for part in self.path[:10])
        return f"value{path} {self.problem}"


def encode(value: Any) -> str:
    text = _ENCODER.encode(_tagged(value, MAX_DEPTH))
    if len(text) > MAX_CHARACTERS:
        raise Unstorable(f"is {len(text):,} characters long; the limit is {MAX_CHARACTERS:,}")
    return text


def frozen(record: dict[str, Any]) -> dict[str, Any] | str:
    """For `encode_all`: the record as it is now. The usual one needs no walk in Python."""
    if len(record) > 1 and _NEVER_TAGGED.issuperset(map(type, record.values())):
        with suppress(TypeError):
            "".join(record)  # its keys are strings
            return dict(record)
    return encode(record)


def encode_all(items: list[Any]) -> str:
    """A list of frozen records and of lists of their values, in one pass where it can be."""
    if str not in map(type, items) and not _has_surrogate(text := _ENCODER.encode(items)):
        return text
    return f"[{','.join(item if isinstance(item, str) else encode(item) for item in items)}]"


def decode(text: str) -> Any:
    return (_DECODER if '{"$' in text else _PLAIN_DECODER).raw_decode(text)[0]


def same(first: str, second: str) -> bool:
    """Whether two stored values are equal but for the order of their keys."""
    return first == second or _sorted(first) == _sorted(second)


def plain(value: Any) -> str:
    """A value as text for the outside world, where a tag would mean nothing."""
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value)


def as_json(value: Any, indent: int | None = None) -> str:
    """Ordinary JSON. A lone surrogate becomes its JSON escape, so the text is valid UTF-8."""
    return storable(json.dumps(value, ensure_ascii=False, default=plain, indent=indent))


def storable(text: str) -> str:
    """`text` for a text column: NUL and lone surrogates, which databases refuse, are escaped."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def check_name(what: str, name: object, limit: int) -> str:
    """Names are looked up and compared, so they are stored exactly or refused."""
    if not isinstance(name, str):
        raise ValueError(f"{what} must be a string, not {type(name).__name__}")
    if not 0 < len(name) <= limit:
        raise ValueError(f"{what} must have 1 to {limit} characters, not {len(name):,}")
    if "\0" in name or _has_surrogate(name):
        raise ValueError(f"{what} can't hold NUL or a lone surrogate: {name!r}")
    return str.__str__(name)


def _sorted(text: str) -> str:
    return json.dumps(json.loads(text), sort_keys=True)


def _has_surrogate(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def _looks_tagged(value: dict[str, Any]) -> bool:
    return len(value) == 1 and next(iter(value)) in _READERS


def _tagged(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        if _has_surrogate(value):
            return {"$str": plain(value.encode("utf-8", "surrogatepass"))}
        return value
    if value is None:
        return None
    if isinstance(value, int):
        # Python refuses to print or parse very long decimal numbers.
        return value if value.bit_length() < 2000 else {"$int": hex(value)}
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Unstorable(f"is the float {value}, which JSON can't hold")
        return value
    if isinstance(value, dict | list | tuple):
        if not depth:
            raise Unstorable(f"holds itself or is nested more than {MAX_DEPTH} deep")
        return _tagged_container(value, depth - 1)
    for kind in (bytes, datetime, date, Decimal, UUID):
        if isinstance(value, kind):
            return {f"${kind.__name__.lower()}": plain(value)}
    raise Unstorable(f"is of type {type(value).__name__}, which can't be stored")


def _tagged_container(value: dict[Any, Any] | list[Any] | tuple[Any, ...], depth: int) -> Any:
    is_dict = isinstance(value, dict)
    items: dict[Any, Any] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if is_dict and not isinstance(key, str):
            raise Unstorable(f"has a key of type {type(key).__name__}; keys must be strings")
        try:
            items[key] = item if type(item) is str and item.isascii() else _tagged(item, depth)
        except Unstorable as error:
            error.path.insert(0, key)
            raise
    if not is_dict:
        return list(items.values())
    if _looks_tagged(items) or _has_surrogate("".join(items)):
        return {"$dict": [[_tagged(key, depth), item] for key, item in items.items()]}
    return items


def _untagged(value: dict[str, Any]) -> Any:
    if _looks_tagged(value):
        ((tag, content),) = value.items()
        return _READERS[tag](content)
    return value


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_DECODER = json.JSONDecoder(object_hook=_untagged)
_PLAIN_DECODER = json.JSONDecoder()

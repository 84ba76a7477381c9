"""Finds the reason in an HTTP service's error, in the shapes that common frameworks give it."""

from typing import Any

# The first of these that says anything is the reason.
_NAMES = ("detail", "error_description", "message", "msg", "errors", "error", "title")
_MOST_PARTS, _DEEPEST = 5, 4


def explanation(body: Any, depth: int = 0) -> str:
    """Only words meant for a person, since the other fields may repeat the whole request."""
    if type(body) in (str, int):
        return str(body).strip()
    if depth > _DEEPEST:
        return ""
    if isinstance(body, list):
        return "; ".join(filter(None, (explanation(e, depth + 1) for e in body[:_MOST_PARTS])))
    if not isinstance(body, dict):
        return ""
    for name in _NAMES:
        if said := explanation(body.get(name), depth + 1):
            place = body.get("loc")  # pydantic's path to the field
            return f"{'.'.join(map(str, place))}: {said}" if isinstance(place, list) else said
    # Django REST framework and Rails give each field's name with a list of its faults.
    fields = [(name, faults) for name, faults in body.items() if _is_sentences(faults)]
    return "; ".join(f"{name}: {explanation(faults)}" for name, faults in fields[:_MOST_PARTS])


def _is_sentences(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is str for each in value)

"""Checks a person's choices for a file, and words the questions that a file leaves open."""

from collections.abc import Mapping

from ledger.base import values
from runs.engine.errors import InvalidInput
from runs.files import LEAVE_ALONE, Choices


class UnclearColumns(ValueError):
    """For a `plan` to raise when it can't tell what the columns mean, so that a person is asked."""


def checked_choices(
    meanings: Mapping[str, str],
    sheet: object = None,
    header_row: object = None,
    columns: object = None,
    *,
    with_a_file: bool = True,
) -> Choices:
    """All that can be checked without the file. `meanings` are the agent's."""
    for field, given in {"sheet": sheet, "header_row": header_row, "columns": columns}.items():
        if given not in (None, "", {}) and not with_a_file:
            raise InvalidInput(f"{field} is for a file, and none is given.", field)
    sheet, columns = "" if sheet is None else sheet, {} if columns is None else columns
    if not isinstance(sheet, str) or values.storable(sheet) != sheet:
        raise InvalidInput("The sheet must be given by its name, as text.", "sheet")
    if header_row is not None and (type(header_row) is not int or header_row < 0):
        raise InvalidInput(
            "The header row must be a whole number from 1, or 0 if the file has no header.",
            "header_row",
        )
    if not isinstance(columns, Mapping) or not all(
        isinstance(text, str) and values.storable(text) == text
        for pair in columns.items()
        for text in pair
    ):
        raise InvalidInput(
            'The columns must map names to meanings, such as {"Notes": "none"}.', "columns"
        )
    if columns and not meanings:
        raise InvalidInput("This agent has no meanings to give to columns.", "columns")
    for name, meaning in columns.items():
        if meaning not in (*meanings, LEAVE_ALONE):
            raise InvalidInput(
                f"The column “{name}” can't mean “{meaning}”. It can mean {_either(meanings)}.",
                "columns",
            )
    return Choices(sheet, header_row, dict(columns))


def _either(meanings: Mapping[str, str]) -> str:
    return f"{', '.join(meanings)}, or {LEAVE_ALONE} to have it left alone"

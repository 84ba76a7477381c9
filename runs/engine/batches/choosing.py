"""Checks a person's choices for a file, and words the questions that a file leaves open."""

from collections.abc import Mapping, Sequence

from ledger.base import values
from runs.engine.errors import BadFile, InvalidInput, Problem
from runs.files import LAST_HEADER_ROW, LEAVE_ALONE, Choices, Layout

MOST_NAMES_LISTED = 30
_HOW = {
    "sheet": "Use --sheet NAME, or sheet in the API, in start() or on the schedule.",
    "header_row": (
        "Use --header-row NUMBER (0 for no header), or header_row in the API, in start() or on "
        "the schedule."
    ),
    "columns": "Use --column NAME=MEANING, or columns in the API, in start() or on the schedule.",
}


class UnclearColumns(ValueError):
    """For a `plan` to raise when it can't tell what the columns mean, so that a person is asked."""


class ChoiceNeeded(InvalidInput):
    """A choice is missing or wrong. The message says how to give it, which a form need not."""

    def __init__(self, why: str, field: str, layout: Layout | None = None) -> None:
        how = _HOW[field]
        if layout and layout.lacks == field:
            flag = field.replace("_", "-")
            how = f"Leave out --{flag}, or {field} in the API, in start() or on the schedule."
        super().__init__(f"{why} {how}", field, [Problem(field, why)])
        self.layout = layout


class UnclearFile(ChoiceNeeded, BadFile):
    """The file can't be read until the choice is made."""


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
            what = field.replace("_", " ")
            raise InvalidInput(f"A choice of {what} is for a file, and none is given.", field)
    sheet, columns = "" if sheet is None else sheet, {} if columns is None else columns
    if not isinstance(sheet, str) or values.storable(sheet) != sheet:
        raise ChoiceNeeded("The sheet must be given by its name, as text.", "sheet")
    if header_row is not None and (
        type(header_row) is not int or not 0 <= header_row <= LAST_HEADER_ROW
    ):
        raise ChoiceNeeded(
            f"The header row must be a whole number from 0 to {LAST_HEADER_ROW:,}.", "header_row"
        )
    if not isinstance(columns, Mapping) or not all(
        isinstance(text, str) and values.storable(text) == text
        for pair in columns.items()
        for text in pair
    ):
        raise ChoiceNeeded(
            'The columns must map names to meanings, such as {"Notes": "none"}.', "columns"
        )
    if columns and not meanings:
        raise InvalidInput("This agent has no meanings to give to columns.", "columns")
    for name, meaning in columns.items():
        if meaning not in (*meanings, LEAVE_ALONE):
            why = f"The column “{name}” can't mean “{meaning}”. {offer(meanings)}"
            raise ChoiceNeeded(why, "columns")
    return Choices(sheet, header_row, dict(columns))


def offer(meanings: Mapping[str, str]) -> str:
    return f"A column can mean {', '.join(meanings)}, or {LEAVE_ALONE} to have it left alone."


def as_spelt_in(file: str, names: Sequence[str], columns: Mapping[str, str]) -> dict[str, str]:
    """Case and spacing may differ, so that a choice outlasts a file that is saved another way."""
    found: dict[str, str] = {}
    for given, meaning in columns.items():
        alike = [given] if given in names else [n for n in names if _plain(n) == _plain(given)]
        if len(alike) != 1:
            listed = ", ".join(f"“{name[:60]}”" for name in names[:MOST_NAMES_LISTED]) or "none"
            more = ", …" if names[MOST_NAMES_LISTED:] else ""
            # Not begun with the name, which a page would give a capital.
            why = f"The file {file} has no column named “{given}”. It has {listed}{more}."
            raise UnclearFile(why, "columns")
        if found.setdefault(alike[0], meaning) != meaning:
            raise UnclearFile(f"The column “{alike[0]}” is given two meanings.", "columns")
    return found


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def header_notice(file: str, layout: Layout) -> str:
    if not layout.doubt:
        return ""
    return (
        f"Check the header of {file}: {layout.doubt}. It was read with {layout.header_row} as its "
        f"header row. {_HOW['header_row']}"
    )


def for_the_mended_file(choices: Choices) -> str:
    """Which of a run's choices to make again. The same header row would misread the mended file."""
    advice = []
    if choices.sheet or choices.header_row is not None:
        advice.append("Its column names are in its first row, so choose no sheet or header row.")
    if choices.columns:
        advice.append(f"Choose its columns as before: {Choices(columns=choices.columns)}.")
    return " ".join(advice)

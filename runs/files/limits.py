"""The most that one file may hold. Read as `limits.NAME`, so that tests can lower them."""

from .records import Refusal

UNPACKED_BYTES = 2 * 1024**3
RECORDS = 10_000_000
RECORD_CHARACTERS = 1_000_000
COLUMNS = 1_000
JSON_DEPTH = 100
# Room for a double-spaced file; without a bound, 2 GB of line ends would take many minutes.
EMPTY_ROWS = 2 * RECORDS
# openpyxl streams a workbook's sheets but keeps its other parts, such as its text, in memory.
WORKBOOK_TEXT_BYTES = 256 * 1024**2

SPLIT_THE_FILE = "Split it into smaller files"


def check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > UNPACKED_BYTES:
        raise Refusal(f"it is larger than {UNPACKED_BYTES / 1024**3:g} GB unpacked", SPLIT_THE_FILE)


def check_columns(count: int, place: str) -> None:
    if count > COLUMNS:
        raise Refusal(
            f"{place} takes it past {COLUMNS:,} columns", "Remove the columns that are not needed"
        )


def too_many_empty_rows() -> Refusal:
    return Refusal(f"it has more than {EMPTY_ROWS:,} empty rows", "Remove them")


def record_too_long(place: str) -> Refusal:
    return Refusal(
        f"the record at {place} is longer than {RECORD_CHARACTERS:,} characters",
        "Shorten it, and check that each record has a line of its own",
    )

"""A sample table, and short ways to save and read one."""

import csv
import io
import tempfile
from pathlib import Path

import pytest

from runs.files import UnreadableFile, open_records

HEADER = ["name", "email", "phone", "country"]
ROWS = [
    ["José Muñoz", "jose@example.com", "+34 600 123 456", "ES"],
    ["Lovelace, Ada", "ada@example.com", "02079460000", "GB"],
    ["Zoë Müller", "zoe@example.com", "", "NA"],
]
CUSTOMERS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read_through(content, **options):
    """The records as a list, and the finished pass that gave them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "customers")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_records(path, **options) as records:
            return list(records), records


def read_with_columns(content):
    rows, records = read_through(content)
    return rows, records.columns


def read(content, **options):
    return read_through(content, **options)[0]


def refusal(content, kind=UnreadableFile, **options):
    with pytest.raises(kind) as raised:
        read(content, **options)
    message = str(raised.value)
    assert message.startswith("Cannot read customers: ")
    assert message.isprintable()
    return message

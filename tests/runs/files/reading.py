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


def read_with_columns(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "customers")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_records(path) as records:
            return list(records), records.columns


def read(content):
    return read_with_columns(content)[0]


def refusal(content):
    with pytest.raises(UnreadableFile) as raised:
        read(content)
    message = str(raised.value)
    assert message.startswith("Cannot read customers: ")
    assert message.isprintable()
    return message

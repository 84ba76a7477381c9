import bz2
import gzip
import json
import os
import random
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.files import MissingFile, UnreadableFile, limits, open_records

from .reading import CUSTOMERS, as_csv, read, refusal

PACKED = gzip.compress(as_csv().encode("utf-16"))
UNREADABLE = {
    "empty": (b"", "it is empty"),
    "blank": (b"\xef\xbb\xbf \r\n,,\n", "it is empty"),
    "binary": (random.Random(1).randbytes(2000), "it is a binary file"),
    "cut gzip": (PACKED[:-12], "gzip data is cut short or damaged"),
    "wrong checksum": (PACKED[:-8] + bytes(8), "gzip data is cut short or damaged"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "it is an old .xls workbook"),
    "zip": (b"PK\x05\x06" + bytes(18), "it is a zip archive"),
    "bzip2": (bz2.compress(b"name\n"), "an archive other than gzip"),
    "web page": (b"<!DOCTYPE html>\n<p>Sign in", "it is HTML or XML"),
}


def refusal_of(path, name=None):
    with pytest.raises(UnreadableFile) as raised, open_records(path, name):
        pass
    return str(raised.value)


def test_gzip_is_told_by_content():
    assert read(PACKED) == read(gzip.compress(PACKED)) == CUSTOMERS


@pytest.mark.parametrize("kind", UNREADABLE)
def test_the_cause_is_named(kind):
    content, cause = UNREADABLE[kind]
    assert cause in refusal(content)


def test_paths_that_are_not_files(tmp_path):
    assert refusal_of(tmp_path / "a1b2", "March\n.csv") == (
        "Cannot read March .csv: there is no such file. Check the path."
    )
    assert "it is a folder" in refusal_of(tmp_path)
    assert "it is a device" in refusal_of(Path(os.devnull))


def test_only_a_file_that_is_not_there_is_missing(tmp_path):
    with pytest.raises(MissingFile), open_records(tmp_path / "absent.csv"):
        pass
    with pytest.raises(UnreadableFile) as raised, open_records(tmp_path, "no such file"):
        pass
    assert not isinstance(raised.value, MissingFile)


def test_no_permission(tmp_path, monkeypatch):
    # File modes would not stop a test that runs as root.
    def deny(*_):
        raise PermissionError

    monkeypatch.setattr("runs.files.source.open", deny, raising=False)
    assert "permission to read it was denied" in refusal_of(tmp_path / "customers.csv")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no path here")
def test_a_pipe_is_read_like_a_file():
    reading_end, writing_end = os.pipe()
    os.write(writing_end, PACKED)
    os.close(writing_end)
    with open(reading_end), open_records(Path(f"/dev/fd/{reading_end}")) as records:
        assert list(records) == CUSTOMERS


def test_the_callers_own_error_is_not_blamed_on_the_file(tmp_path):
    path = tmp_path / "customers.csv"
    path.write_bytes(PACKED)
    with pytest.raises(ConnectionError), open_records(path):
        raise ConnectionError


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                *(bytes([byte]) for byte in b'a1 ,;\t"\r\n{}[:#\0\xe9'),
                b"sep=",
                b"\xff\xfe",
                b"\xc2\xa0",
            ]
        )
    ).map(b"".join)
)
def test_any_bytes_give_records_or_a_refusal(content):
    with suppress(UnreadableFile):
        read(content)


def test_the_size_limit_counts_unpacked_bytes(monkeypatch):
    content = b"id\n" + b"1\n" * 500
    monkeypatch.setattr(limits, "UNPACKED_BYTES", len(content))
    assert len(read(gzip.compress(content))) == 500
    assert "GB unpacked" in refusal(content + b"1")
    assert "GB unpacked" in refusal(gzip.compress(content + b"1"))


@pytest.mark.parametrize(("header", "line"), [("id\n", "1\n"), ("", '{"id": 1}\n')])
def test_limits_on_rows(monkeypatch, header, line):
    monkeypatch.setattr(limits, "RECORDS", 3)
    monkeypatch.setattr(limits, "EMPTY_ROWS", 3)
    assert len(read(header + line * 3 + "\n" * 3)) == 3
    assert "more than 3 records" in refusal(header + line * 4)
    assert "more than 3 empty rows" in refusal(header + line + "\n" * 4)


def test_the_record_size_limit():
    assert read("note\n" + "x" * 900_000) == [{"note": "x" * 900_000}]
    assert "line 2 is longer than 1,000,000" in refusal("note\n" + "x" * 1_000_001)
    assert "line 1 is longer than 1,000,000" in refusal(json.dumps({"note": "x" * 1_000_000}))


def test_the_column_limit():
    names = [f"c{number}" for number in range(1001)]
    assert read(",".join(names[:1000])) == []
    assert "line 1 takes it past 1,000 columns" in refusal(",".join(names))
    assert "line 1,001 takes it past" in refusal("\n".join(f'{{"{name}": 1}}' for name in names))


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("id,note\n" + f"1,{'x' * 1000}\n" * 20_000)
    tracemalloc.start()
    try:
        with open_records(path) as records:
            assert sum(1 for _ in records) == 20_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()

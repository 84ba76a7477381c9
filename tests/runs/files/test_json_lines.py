import json

import pytest

from runs.files import BadRecord

from .reading import CUSTOMERS, HEADER, read, read_with_columns, refusal


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n\r\n"])
def test_json_lines_read_like_their_csv_twin(encoding, line_end):
    content = line_end.join(map(json.dumps, CUSTOMERS)).encode(encoding)
    assert read_with_columns(content) == (CUSTOMERS, HEADER)


def test_values_keep_their_types_and_columns_gather():
    assert read_with_columns(
        '{"id": 12345678901234567890123}\n{" tags ": [1.5, null, "\\ud83d\\ude00"], "id": true}'
    ) == (
        [{"id": 12345678901234567890123}, {"tags": [1.5, None, "😀"], "id": True}],
        ["id", "tags"],
    )


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ('{"id": ', "is not valid JSON at character 7"),
        ("[1]", "is not a JSON object"),
        ('{"id": NaN}', "has NaN, which is not a finite number"),
        ('{"id": 1e999}', "has 1e999, which is not a finite number"),
        ('{"id": 1, "id": 2}', "has the same key twice"),
        ('{"id": "\\ud800"}', "has the escape \\ud800, which is not text"),
        ('{"id": ["\\u0000"]}', "has the escape \\u0000, which is not text"),
        ('{"id": ' + "9" * 5000 + "}", "has a number with too many digits"),
        ('{"id": ' + "[" * 200 + "]" * 200 + "}", "is nested more than 100 deep"),
        ('{"id": ' + "[" * 99_999, "is nested more than 100 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_line_is_one_bad_record(line, fault):
    assert read(f'{{"id": 1}}\n{line}\n{{"id": 3}}\n') == [
        {"id": 1},
        BadRecord(f"Line 2 {fault}.", {"text": line.strip()}),
        {"id": 3},
    ]


def test_a_broken_first_line_does_not_make_it_csv():
    first, *rest = read('d": 1}\n{"id": 2}\n{"id": 3}\n')
    assert first.reason == "Line 1 is not valid JSON at character 1."
    assert rest == [{"id": 2}, {"id": 3}]


@pytest.mark.parametrize(
    "document",
    [json.dumps(CUSTOMERS), json.dumps(CUSTOMERS, indent=2), json.dumps(CUSTOMERS[0], indent=2)],
    ids=["array", "indented array", "indented object"],
)
def test_a_json_document_is_refused(document):
    assert "it is a JSON document, not JSON Lines" in refusal(document)

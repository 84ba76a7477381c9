import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.files import BadRecord

from .reading import CUSTOMERS, HEADER, ROWS, as_csv, read, read_with_columns, refusal

TWINS = {
    "clean": as_csv(),
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "bars": as_csv(delimiter="|"),
    "sep line": "sep=:\r\n" + as_csv(delimiter=":"),
    "old Mac line ends": as_csv(lineterminator="\r"),
    "doubled line ends": as_csv(lineterminator="\r\r\n"),
    "no last line end": as_csv().rstrip(),
    "DOS end mark": as_csv() + "\x1a",
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "space after commas": as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "space after quotes": as_csv(quoting=csv.QUOTE_ALL).replace('","', '" ,"'),
    "title": "Customers\n" + as_csv(),
    "padded title": "Customers,,,\n,,,\n" + as_csv(),
    "title with a comma": "Customers, March\n" + as_csv(),
    "title with another separator": "Customers, March\n" + as_csv(delimiter=";"),
    "labelled titles": "Exported by:,me@example.com\nDate,2024-03-01\n\n" + as_csv(),
    "empty rows": as_csv([[], HEADER, ["", " "], *ROWS, [""] * 4, []]),
    "trailing columns": as_csv([[*row, "", ""] for row in (HEADER, *ROWS)]),
    "trailing cells": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "leading column": as_csv([["", *row] for row in (HEADER, *ROWS)]),
    "spaces around headings": as_csv([[" name", "email ", "\ufeffphone", "country"], *ROWS]),
    "code fence": f"```csv\n{as_csv()}```\n",
}


@pytest.mark.parametrize("twin", TWINS)
def test_a_file_reads_like_its_clean_twin(twin):
    assert read_with_columns(TWINS[twin]) == (CUSTOMERS, HEADER)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    rows=st.lists(st.lists(st.text('aé0 ,;|\t"\r\n', max_size=6), min_size=3, max_size=3)),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, encoding):
    rows = [["id", *row] for row in rows]
    content = as_csv([HEADER, *rows], delimiter=separator).encode(encoding)
    assert read(content) == [dict(zip(HEADER, row, strict=True)) for row in rows]


def test_values_stay_as_typed():
    assert read('zip,code,card,note\n00501,NA,12345678901234567890, 5" nail \n') == [
        {"zip": "00501", "code": "NA", "card": "12345678901234567890", "note": ' 5" nail '}
    ]


def test_decimal_commas_do_not_outvote_semicolons():
    assert read("item;price\nnut;1,5\nbolt;2,25\n") == [
        {"item": "nut", "price": "1,5"},
        {"item": "bolt", "price": "2,25"},
    ]


def test_two_equally_good_separators_are_not_guessed_between():
    assert 'commas or by semicolons. Add a first line that says which, such as "sep=,"' in refusal(
        "a,b;c\nd,e;f\n"
    )


@pytest.mark.parametrize("title", ["", "Mailing list\n\n", "# Exported: today\n# By: me\n"])
def test_one_column(title):
    assert read(f"{title}email\na@example.com\nb|c@example.com\n") == [
        {"email": "a@example.com"},
        {"email": "b|c@example.com"},
    ]


def test_unquoted_commas_in_one_column_do_not_turn_a_record_into_the_header():
    records, columns = read_with_columns("name\nLovelace, Ada\nHopper, Grace\nTuring, Alan\n")
    assert columns == ["name"]
    assert [record.values["name"] for record in records] == ["Lovelace", "Hopper", "Turing"]


def test_duplicate_and_blank_headings_lose_nothing():
    assert read("phone,,phone,phone (2),\n1,2,3,4,5\n") == [
        {"phone": "1", "column 2": "2", "phone (3)": "3", "phone (2)": "4", "column 5": "5"}
    ]


def test_a_blank_first_heading_is_not_a_title():
    assert read(",name\n0,Ada\n") == [{"column 1": "0", "name": "Ada"}]


@pytest.mark.parametrize("title", ["", "Customers\n\n"])
def test_a_header_alone_is_zero_records(title):
    assert read_with_columns(title + as_csv([HEADER])) == ([], HEADER)


def test_a_missing_header_is_refused_rather_than_costing_a_record():
    assert "line 1 holds an email address where column names" in refusal(as_csv(ROWS))


def test_a_long_row_is_one_bad_record_and_a_short_row_is_padded():
    assert read('name,city\n"Ada\nL",London\nBob,Paris,France\nEve\n') == [
        {"name": "Ada\nL", "city": "London"},
        BadRecord(
            "Line 4 has a value in column 3, which the header does not have.",
            {"name": "Bob", "city": "Paris", "column 3": "France"},
        ),
        {"name": "Eve", "city": ""},
    ]


def test_a_header_is_not_taken_for_a_title_when_every_row_is_too_long():
    records, columns = read_with_columns("name,city\nAda,London,UK\nBob,Paris,France\n")
    assert columns == ["name", "city"]
    assert [record.values["column 3"] for record in records] == ["UK", "France"]


def test_text_after_a_closing_quote_is_one_bad_record():
    assert read('name,city\n"Bob" Smith,Paris\nEve,Rome\n') == [
        BadRecord("Line 2 has text after a closing quote.", {"text": '"Bob" Smith,Paris'}),
        {"name": "Eve", "city": "Rome"},
    ]


@pytest.mark.parametrize(
    "rest", ["", "Eve,Rome\n", '"Eve",Rome\n', "Eve,Rome\n" * 120_000], ids=len
)
def test_an_unclosed_quote_never_swallows_the_rest(rest):
    assert "a quote on line 3 is " in refusal(f'name,city\nAda,London\n"Bob,Paris\n{rest}')


def test_text_that_is_written_as_a_formula_is_read_as_a_spreadsheet_shows_it():
    content = (
        'name,="phone"\nA,="0612345678"\nB,"=""00501"""\nC,=""\nD,="5"" nail"\n'
        'E,="1"&"2"\nF,\'="07"\n"G" ,="08"\n'
    )
    shown = ["0612345678", "00501", "", '5" nail', '="1"&"2"', '="07"', "08"]
    assert [record["phone"] for record in read(content)] == shown

"""A header is found, doubted aloud, asked about, or taken as a person says."""

import pytest

from ledger.base.spreadsheets import csv_lines
from runs.files import Choices, UnclearHeader, UnclearSheet

from .reading import CUSTOMERS, HEADER, ROWS, as_csv, read, read_through, refusal
from .test_delimited import TWINS
from .test_workbook import saved, workbook

ABOVE = {
    "groups": [["Contact", "", "", "Address"]],
    "a title of two cells": [["Customer list", "", "", "Exported on Monday"]],
    "two such titles": [["Customer list", "", "", "Monday"], ["Shop", "Lyon", "", ""]],
}


@pytest.mark.parametrize("above", ABOVE)
@pytest.mark.parametrize("save", [as_csv, lambda rows: saved(workbook(data=rows))])
def test_a_header_under_a_wide_title_is_asked_about_and_then_read(above, save):
    content, row = save([*ABOVE[above], HEADER, *ROWS]), len(ABOVE[above]) + 1
    assert f" {row} (“name, email, phone, country”), not in" in refusal(content, UnclearHeader)
    assert read(content, choices=Choices(header_row=row)) == CUSTOMERS


@pytest.mark.parametrize(
    ("content", "likelier"),
    [
        ("Customer list,Monday\nname,email\nAda,ada@example.com\n", 2),
        ("Person,,Address,\nfirst,last,city,country\nAda,King,London,GB\n", 2),
        ("Person,Person,Address\nfirst,last,city\nAda,King,London\n", 2),
        ("Mailing list\nemail\nada@example.com\n", 2),
        ("Ada,0201,London\nBob,0202,Paris\n", 0),
        ("name,city\n\nAda,London,UK\nBob,Paris,France\n", 1),
        # These two are read rightly, so they must not be refused.
        ("name,city,\nAda,London,moved\nBob,Paris,2020\n", 2),
        ("item,1,2\nnut,5,6\n", 0),
    ],
)
def test_a_doubtful_header_is_read_with_its_doubt(content, likelier):
    layout = read_through(content)[1].layout
    assert (bool(layout.doubt), layout.likelier) == (True, likelier)
    assert not read_through(content, choices=Choices(header_row=1))[1].layout.doubt


@pytest.mark.parametrize(
    "content",
    [
        *TWINS.values(),
        "name,city\nAda,London\nBob,Paris\n",
        "Customers\nname,city\nAda,London\nBob,Paris\n",
        "name,phone\nAda,n/a\nBob,0201\n",
        "name,email,phone\nAda,,\nBob,bob@example.com,0201\n",
        ",name,city\na,Ada,London\nb,Bob,Paris\n",
        "item,2023,2024\nnut,5,6\n",
        "name,,city\nAda,7,London\nBob,8,Paris\n",
    ],
)
def test_an_ordinary_header_is_not_doubted(content):
    assert read_through(content)[1].layout.doubt == ""


@pytest.mark.parametrize("title", ["a,b,c,d,e\n" * 40, '"Customers" of March\n', "sep=;\nA;B\n"])
def test_nothing_above_a_chosen_header_has_a_say(title):
    chosen = Choices(header_row=title.count("\n") + 1)
    assert read(title + as_csv(delimiter=";"), choices=chosen) == CUSTOMERS


def test_a_chosen_header_that_holds_an_address_is_doubted():
    layout = read_through(as_csv(), choices=Choices(header_row=2))[1].layout
    assert "may be a record" in layout.doubt


def test_a_file_with_no_header_loses_no_record():
    records = read(as_csv(ROWS), choices=Choices(header_row=0))
    assert [list(each.values()) for each in records] == ROWS
    assert list(records[0]) == ["column 1", "column 2", "column 3", "column 4"]


def test_a_choice_that_the_file_has_no_place_for_is_refused():
    said = refusal("a,b\n\nc,d\n", UnclearHeader, choices=Choices(header_row=2))
    assert "no column names in line 2. Choose a line that is filled, such as 1, 3" in said
    assert "JSON Lines" in refusal('{"a": 1}\n', UnclearHeader, choices=Choices(header_row=1))
    assert "no sheets" in refusal(as_csv(), UnclearSheet, choices=Choices("March"))


def test_an_export_reads_back_as_the_same_values():
    cells = [
        "+33 6 12",
        "@ana",
        "- call; -10% agreed",
        "=1+1",
        "'=1",
        "'tis",
        "a;'@b",
        "-5",
        "\n=x",
    ]
    rows = [["=name", "note"], *([cell, cell] for cell in cells)]
    assert read("".join(csv_lines(rows))) == [{"=name": cell, "note": cell} for cell in cells]


def test_other_peoples_apostrophes_stay():
    cells = ["'t Hooft", "'00501", "O'Brien", "'+4915123456789", "'quoted'", "a; 'b'"]
    assert [row["a"] for row in read(as_csv([["a", "b"], *([c, "x"] for c in cells)]))] == cells

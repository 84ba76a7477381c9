"""The start form keeps what was typed, starts what it showed, and says what it did."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.engine import InvalidInput, start
from runs.engine.batches import originals
from runs.models import Run
from tests.runs.engine.batches.test_encodings import NAMES, TEXT, names, notices
from tests.support.forms import Tab
from tests.support.inline import ORDER

TYPED = {f"input-{name}": value for name, value in ORDER.items()}
TYPED["input-items"] = json.dumps(ORDER["items"])


def upload():
    return {"upload": SimpleUploadedFile("in.csv", TEXT.encode("mac-roman"))}


@pytest.fixture
def file(database, folder):
    (folder / "in.csv").write_bytes(TEXT.encode("mac-roman"))
    return folder / "in.csv"


def test_each_error_stands_at_its_field(operator):
    wrong = {"input-amount": "a lot", "input-currency": "dollars", "input-items": '[{"sku": "A"}]'}
    refused = Tab(operator, "/start/fulfillment/").press("Start", TYPED | wrong)
    assert refused.errors == {
        "input-amount": ["Enter a whole number."],
        "input-currency": ["'dollars' is not an ISO 4217 currency code, such as usd."],
        "input-items": ["Item 1, “quantity”: This is missing."],
    }
    assert refused.press("Start", TYPED | {"input-items": "[NaN]"}).errors == {
        "input-items": ["Item 1: This is the float nan, which JSON can't hold."]
    }


def test_a_bad_line_is_quoted_and_many_are_counted(operator):
    lines = "https://example.com/\n\n" + "".join(f"site{number}\n" for number in range(7))
    tab = Tab(operator, "/start/research/")
    said = tab.press("Start", {"input-question": "?", "input-sources": lines}).errors
    assert list(said) == ["input-sources"]
    assert said["input-sources"][0].startswith("“site0”: Must start with http://")
    assert said["input-sources"][5:] == ["And 2 more."]


def test_a_files_error_stands_where_it_was_given(operator, folder):
    tab = Tab(operator, "/start/enrichment/")
    assert list(tab.press("Preview").errors) == ["upload"]
    assert list(tab.press("Preview", {"path": "absent.csv"}).errors) == ["path"]


def test_an_upload_outlasts_an_error_in_another_field(operator):
    tab = Tab(operator, "/start/enrichment/")
    refused = tab.press("Preview", upload() | {"input-concurrency": "0"})
    assert list(refused.errors) == ["input-concurrency"]
    refused.press("Start", {"input-concurrency": "1"})
    assert Run.objects.get().records_total == len(NAMES)


@pytest.mark.both_databases
@pytest.mark.parametrize("other", [{"input-order_id": "1043"}, {"key": "named"}])
def test_back_and_a_second_start_with_other_input_starts_a_new_run(operator, other):
    tab = Tab(operator, "/start/fulfillment/")
    assert "Started Order 1042." in tab.press("Start", TYPED).says

    second, again = (tab.press("Start", TYPED | other) for _ in range(2))

    assert "as a new run. This form had already started Order 1042" in second.says
    assert ("acted only once" in again.says, again.path) == (True, second.path)
    assert Run.objects.count() == 2


def test_a_key_that_has_its_run_starts_nothing_and_says_so(operator):
    def press(**more):
        return Tab(operator, "/start/fulfillment/").press("Start", TYPED | {"key": "a"} | more)

    press()
    assert "That key had already started Order 1042, so nothing new" in press().says
    assert press(**{"input-amount": 1}).errors["key"][0].startswith("This key belongs to the run “")
    assert Run.objects.count() == 1


@pytest.mark.parametrize("button", ["Preview again", "Start"])
def test_the_encoding_is_changed_from_the_preview(operator, file, button):
    guessed = Tab(operator, "/start/enrichment/").press("Preview", {"path": "in.csv", "key": "a"})
    assert guessed.html.get_element_by_id("id_encoding").type == "text"

    right = guessed.press(button, {"encoding": "mac-roman"})

    assert ("read as mac-roman" in right.says, Run.objects.count()) == (True, 0)
    right.press("Start")
    assert names(Run.objects.get(key="a")) == NAMES


def test_a_large_upload_is_asked_for_again_to_be_read_in_another_encoding(operator, monkeypatch):
    monkeypatch.setattr(originals, "LARGEST_BYTES", 10)
    guessed = Tab(operator, "/start/enrichment/").press("Preview", upload() | {"key": "a"})

    asked = guessed.press("Start", {"encoding": "mac-roman"})

    assert ("Choose in.csv again" in asked.errors["upload"][0], Run.objects.count()) == (True, 0)
    asked.press("Preview again", upload()).press("Start")
    assert names(Run.objects.get(key="a")) == NAMES


def test_a_refused_key_says_how_the_file_differs(file):
    (notice,) = notices(start("enrichment", key="a", file=file, encoding="latin-1"))
    assert "Starting again needs a new key" in notice
    assert "key" not in notices(start("enrichment", file=file))[0]

    with pytest.raises(InvalidInput, match=r"as iso8859-1, and this time .* as mac-roman"):
        start("enrichment", key="a", file=file, encoding="mac-roman")
    file.write_text("country\nFR\n")
    with pytest.raises(InvalidInput, match=r"in\.csv had other records"):
        start("enrichment", key="a", file=file)
    with pytest.raises(InvalidInput, match=r"it read another file, in\.csv"):
        start("enrichment", key="a", file=file.rename(file.with_name("b.csv")))

"""The sheet, the header row and the columns are asked for, and kept, wherever a run starts."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command
from django.utils.text import capfirst

from runs.engine import InvalidInput, Reject, UnclearColumns, Upload, agent, start
from runs.engine.batches.outputs import Export
from runs.files import Choices
from runs.models import Run, Snapshot
from runs.operations import control
from tests.docs.examples import blocks
from tests.runs.api.test_api import program
from tests.runs.engine.batches.test_encodings import notices
from tests.runs.files.test_workbook import saved, workbook
from tests.support.forms import Tab
from tests.support.inline import finish

TITLE = ["Stock list", None, "Monday"]
STOCK = [["Article", "Menge", "Preis"], ["nut", 5, 2], ["bolt", 0, 3]]
CHOSEN = {"sheet": "Lager", "header_row": 2, "columns": {"Article": "sku", "Preis": "none"}}
SEEN = ["Lager", 2, CHOSEN["columns"]]
DOUBTFUL = "sku,Monday\nArticle,Menge\nnut,5\n"


def plan(file):
    if "sku" not in (*file.columns, *file.meanings.values()):
        raise UnclearColumns("no column holds the product")
    return dict.fromkeys(file.meanings, "As you say")


@agent("stocktake", plan=plan, meanings={"sku": "Product code"})
def stocktake(run, file: Upload):
    def count(record):
        if record.get("Menge") == "0":
            raise Reject("None left")
        return record

    run.shards("records", file, count)
    return [file.sheet, file.header_row, file.meanings]


@pytest.fixture
def book(database, folder):
    info = [["Exported on", "Monday"]]
    (folder / "in.xlsx").write_bytes(saved(workbook(Info=info, Lager=[TITLE, *STOCK])))
    return folder / "in.xlsx"


@pytest.fixture
def doubtful(database, folder):
    (folder / "in.csv").write_text(DOUBTFUL)
    return folder / "in.csv"


def previewed(operator, file, *, uploaded=True):
    upload = {"upload": SimpleUploadedFile(file.name, file.read_bytes())}
    return Tab(operator, "/start/stocktake/").press(
        "Preview", upload if uploaded else {"path": file.name}
    )


def can_start(tab):
    return bool(tab.html.xpath("//button[normalize-space()='Start']"))


@pytest.mark.both_databases
@pytest.mark.parametrize("uploaded", [True, False])
def test_the_preview_asks_until_the_file_is_clear(operator, book, uploaded):
    sheet = previewed(operator, book, uploaded=uploaded)
    assert "Info Exported on Monday Lager Stock list Monday Article" in sheet.says
    assert "Which sheet" in sheet.press("Use this sheet").says

    header = sheet.press("Use this sheet", {"sheet": "Lager"})
    assert "Row 1 Stock list Monday Row 2 Article Menge Preis Row 3 nut" in header.says
    columns = header.press("Use this header")
    assert "no column holds the product" in columns.says
    assert not any(map(can_start, (sheet, header, columns)))

    ready = columns.press("Use these meanings", {"column-0": "sku", "column-2": "none"})
    assert ("As you say" in ready.says, Run.objects.count()) == (True, 0)
    kept = Snapshot.objects.count()
    ready.press("Start")
    assert finish(Run.objects.get()).result == SEEN
    assert Snapshot.objects.count() == kept - uploaded


def test_a_doubtful_header_is_shown_and_a_change_is_previewed_before_it_starts(operator, doubtful):
    guessed = previewed(operator, doubtful)
    assert "Check the header: the column names may be in line 2" in guessed.says
    assert can_start(guessed)

    assert "no column names in line 9" in guessed.press("Start", {"other_row": "9"}).says
    assert list(guessed.press("Start", {"other_row": "x"}).errors) == ["other_row"]
    changed = guessed.press("Start", {"header_row": "2", "column-0": "sku"})

    assert ("Check the header" in changed.says, Run.objects.count()) == (False, 0)
    assert (changed.value("column-0"), can_start(changed)) == ("", False)


def test_choices_are_not_carried_over_to_another_file(operator, book, doubtful):
    chosen = previewed(operator, book).press("Use this sheet", {"sheet": "Lager"})
    chosen.press("Preview again", {"path": "in.csv"}).press("Start")
    assert finish(Run.objects.get()).result == ["", None, {}]


def test_the_command_the_api_and_python_take_the_same_choices(book):
    flags = ("--sheet", "lager", "--header-row", "2", "--column", "ARTICLE=sku")
    call_command("start", "stocktake", "--key", "a", "--file", book, *flags, "--column=Preis=none")
    body = {"agent": "stocktake", "key": "a", "file": "in.xlsx", **CHOSEN}
    assert program("shop", ["start"]).send("runs", body).status_code == 200
    run = finish(start("stocktake", key="a", file=book, **CHOSEN))

    assert (Run.objects.count(), run.result) == (1, SEEN)
    assert list(Export(run).rows()) == [{"Article": "nut", "Menge": "5", "Preis": "2"}]
    assert "as chosen: the sheet “Lager”, the header in row 2, “Article” as sku" in notices(run)[0]
    assert finish(control.retry_rejects(run.pk, "ada")).result == SEEN
    with pytest.raises(InvalidInput, match=r"“Preis” left alone, and this time with .* as sku\."):
        start("stocktake", key="a", file=book, **CHOSEN | {"columns": {"Article": "sku"}})


@pytest.mark.parametrize(
    ("changes", "field", "said"),
    [
        ({"sheet": None}, "sheet", '("Info", "Lager"). Choose the sheet to read. Use --sheet'),
        ({"sheet": "May"}, "sheet", '"Info", "Lager"). Use --sheet'),
        ({"header_row": None}, "header_row", "may be in row 2 (“Article, Menge, Preis”)"),
        ({"header_row": -1}, "header_row", "from 0 to 1,000. Use --header-row"),
        ({"columns": None}, "columns", "can mean sku, or none to have it left alone. Use --column"),
        ({"columns": {"Article": "ean"}}, "columns", "can mean sku, or none"),
        ({"columns": {"Ware": "sku"}}, "columns", "It has “Article”, “Menge”, “Preis”. Use --col"),
        ({"columns": {"Preis": "sku", "PREIS": "none"}}, "columns", "two meanings"),
    ],
)
def test_a_refusal_names_the_field_and_what_could_be_chosen(book, changes, field, said):
    body = {"agent": "stocktake", "file": "in.xlsx", **CHOSEN | changes}
    refused = program("shop", ["start"]).send("runs", body)
    assert (refused.status_code, refused.json()["field"]) == (422, field)
    assert said in refused.json()["error"]
    assert not Snapshot.objects.exists()


@pytest.mark.parametrize("pairs", [["sku"], ["Article=sku", "Article=none"]])
def test_the_command_refuses_an_unclear_column_flag(book, pairs):
    with pytest.raises(CommandError, match=r"^--column "):
        call_command("start", "stocktake", "--file", book, *(f"--column={p}" for p in pairs))


def test_a_doubtful_header_is_never_silent(doubtful, capsys):
    call_command("start", "stocktake", "--file", doubtful)
    (notice,) = notices(Run.objects.get())
    assert "may be in line 2 (“Article, Menge”)" in notice
    assert capsys.readouterr().err == f"{notice}\n"
    shop, body = program("shop", ["start"]), {"agent": "stocktake", "file": "in.csv"}
    assert shop.send("runs", body).json()["warnings"] == [notice]
    assert "warnings" not in shop.send("runs", body | {"header_row": 1}).json()

    doubtful.write_text(DOUBTFUL.replace("sku", "Stock"))
    with pytest.raises(InvalidInput, match=r"no column holds the product.* may be in line 2"):
        start("stocktake", file=doubtful)


def test_a_night_reads_by_its_choices_and_says_its_doubts(book, doubtful):
    def night(file, **choices):
        stored = Choices(**choices).stored()
        run = start("stocktake", file=doubtful, header_row=1)
        run.events.all().delete()
        unread = {"snapshot": None, "file_path": str(file), "file_choices_json": stored}
        Run.objects.filter(pk=run.pk).update(**unread)
        return finish(run)

    assert night(book, **CHOSEN).result == SEEN
    unclear = night(book, sheet="Lager")
    assert (unclear.reason, "--header-row" in unclear.error) == ("file_unreadable", True)
    assert "Check the header" in notices(night(doubtful))[0]


def test_the_documented_agent_goes_by_the_choice(doubtful):
    (example,) = blocks("how-to/columns.md", "python")
    exec(example.replace('"stocktake"', '"documented"'), {"__name__": __name__})
    run = finish(start("documented", file=doubtful, header_row=2, columns={"Article": "sku"}))
    assert list(Export(run).rows()) == [{"sku": "nut"}]


@pytest.mark.parametrize(
    ("text", "has_a_header", "has_columns"),
    [
        ("Stock,March\nsku,name\nnut,Nut\n", True, True),
        ('{"name": "Nut"}\n', False, True),
        ('{"name": \n', False, False),
    ],
)
def test_unknown_columns_are_offered_only_what_can_help(
    operator, doubtful, text, has_a_header, has_columns
):
    doubtful.write_text(text)
    says = previewed(operator, doubtful).says
    assert ("choose another header" in says) == has_a_header
    assert ("Use these meanings" in says) == has_columns


def test_a_missing_column_leaves_the_files_name_as_it_is_spelt(doubtful):
    with pytest.raises(InvalidInput) as refusal:
        start("stocktake", file=doubtful, columns={"Code": "sku"})
    assert "in.csv has no column" in capfirst(str(refusal.value))


def test_the_preview_warns_of_merged_cells_and_hidden_rows(operator, book):
    stock = workbook(Lager=[["sku", "shelf"], ["nut", "A"], ["bolt", "A"]])
    stock["Lager"].merge_cells("B2:B3")
    stock["Lager"].row_dimensions[3].hidden = True
    book.write_bytes(saved(stock))
    says = previewed(operator, book).says
    assert ("such as B2:B3" in says, "such as row 3" in says) == (True, True)
    merged, hidden = notices(start("stocktake", file=book))
    assert ("such as B2:B3" in merged, "such as row 3" in hidden) == (True, True)


@pytest.mark.parametrize(
    ("content", "choice"), [("sku\nnut\n", {"sheet": "May"}), ('{"sku": 1}\n', {"header_row": 1})]
)
def test_a_choice_that_has_no_place_in_the_file_is_not_asked_for_again(doubtful, content, choice):
    doubtful.write_text(content)
    with pytest.raises(InvalidInput, match=r"Name none\. Leave out --[a-z-]+, or "):
        start("stocktake", file=doubtful, **choice)

"""What a batch gives back: to a later step, to another run, and to the person who mends it."""

import copy
import io
import json
from dataclasses import asdict

import openpyxl
import pytest

from runs.engine import Fatal, InvalidInput, Reject, Upload, agent, start
from runs.engine.batches.mending import RecordsToMend
from runs.engine.batches.outputs import FORMATS, Export
from runs.engine.batches.totals import Totals
from runs.files import open_records
from runs.operations import control
from tests.support.commands import checkpoints
from tests.support.forms import Tab
from tests.support.inline import finish, ran, resumed

pytestmark = pytest.mark.usefixtures("database")


def unless_bad(record):
    if record.get("name") == "bad":
        raise Reject("it is bad")
    return record


@agent("passes-on")
def passes_on(run, file: Upload):
    return vars(run.shards("rows", file, unless_bad))


def started_with(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return finish(start("passes-on", file=path))


def to_mend(client, run):
    (link,) = Tab(client, f"/runs/{run.pk}/rejects/").html.xpath("//a[.='the records to mend']")
    return b"".join(client.get(link.get("href")).streaming_content)


def test_a_later_step_delivers_its_own_batch_on_a_replay(tmp_path):
    def night(run):
        run.shards("other", [{"other": 1}], dict)
        totals = run.shards(
            "rows", [{"name": name} for name in ("a", "bad", "c")], unless_bad, size=1
        )
        assert vars(totals) == asdict(totals) == {"done": 2, "rejected": 1}
        assert totals == Totals(2, 1)
        run.step("export", totals.export, tmp_path / "out/names.CSV", retries=0)
        return [list(copy.deepcopy(totals).outputs()), list(totals.rejects())]

    run = ran(night)
    assert f"Can't write {tmp_path}/out/names.CSV: No such file" in run.error
    (tmp_path / "out").mkdir()

    assert resumed(run).result == [
        [{"name": "a"}, {"name": "c"}],
        [{"record_number": 2, "reason": "it is bad", "name": "bad"}],
    ]
    assert [path.read_text() for path in tmp_path.glob("out/*")] == ["name\na\nc\n"]


def test_an_export_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def half(*_):
        yield b"half"
        raise OSError(28, "No space left on device")

    totals = Totals.of(ran(lambda run: run.shards("rows", [{}], dict).done).pk, "rows", 1, 0)
    (old := tmp_path / "out.txt").write_text("old")
    with pytest.raises(Fatal, match="must end in"):
        totals.export(old)
    monkeypatch.setattr(Export, "written_as", half)
    with pytest.raises(OSError, match="No space"):
        totals.export(old, "csv")
    assert [path.read_text() for path in tmp_path.glob("*out*")] == ["old"]
    assert not list(tmp_path.glob("*.part"))


@pytest.mark.parametrize("form", FORMATS)
def test_an_export_reads_back_as_the_same_values(tmp_path, form):
    texts = [
        "+33 6 12",
        "@ana",
        "- call; -10% agreed",
        "=1+1",
        "'=1",
        "'tis",
        "a;=A1\n=A2",
        "00501",
    ]
    rows = [{"name": "Ana", "+note": text} for text in [*texts, "_x000D\r_x0041_", " é "]]
    path = tmp_path / f"out.{form}"
    assert ran(lambda run: run.shards("rows", rows, dict).export(path)).result == str(path)
    with open_records(path) as records:
        assert list(records) == rows


def test_a_misquoted_row_is_mended_in_its_cells_and_no_column_is_renamed(operator, tmp_path):
    text = 'id;name;reason\n1;Ada;new\n2;"Bob" B;moved\n3;bad;late\n'
    book = openpyxl.load_workbook(
        io.BytesIO(to_mend(operator, started_with(tmp_path / "in.csv", text)))
    )
    book.active["B3"] = "Cy"
    book.save(mended := io.BytesIO())

    assert list(Export(started_with(tmp_path / "mended.xlsx", mended.getvalue())).rows()) == [
        {"id": "2", "name": "Bob B", "reason": "moved"},
        {"id": "3", "name": "Cy", "reason": "late"},
    ]


@pytest.mark.parametrize("name", ["in.jsonl", "in.txt"])
def test_a_broken_json_line_is_mended_as_a_line(operator, tmp_path, name):
    run = started_with(
        tmp_path / name, '{"text": "a"}\n{"text": 2,}\n{"name": "bad", "reason": [1]}'
    )
    lines = to_mend(operator, run).decode()
    assert checkpoints("export", run.pk, "--to-mend").stdout == lines

    again = started_with(tmp_path / "mended", lines.replace(",}", "}").replace("bad", "Cy"))

    assert json.dumps(list(Export(again).rows())) == '[{"text": 2}, {"name": "Cy", "reason": [1]}]'


def test_rejects_that_are_rejected_again_get_no_tick(operator, tmp_path):
    run = started_with(tmp_path / "in.csv", "name\nAda\nbad\nbad\n")
    finish(control.retry_rejects(run.pk, "ada"))
    says = Tab(operator, f"/runs/{run.pk}/rejects/").says
    assert ("2 of 2 rejected" in says, "Succeeded" in says) == (True, False)
    page = Tab(operator, f"/runs/{run.retries.get().pk}/").html
    assert page.xpath(
        "//*[contains(@class, 'summary') or contains(@class, 'progress')]/@class"
    ) == [
        "card summary rejects",
        "progress rejects",
    ]


def test_whoever_mends_is_told_which_choices_to_make_again(operator, tmp_path):
    (path := tmp_path / "in.csv").write_text('Clients\nNom,Courriel\n"A" a,a@example.com\n')
    run = finish(start("enrichment", file=path, header_row=2, columns={"Courriel": "email"}))
    page = Tab(operator, f"/runs/{run.pk}/rejects/").says
    for said in page, checkpoints("export", run.pk, "--to-mend").stderr:
        assert "choose no sheet or header row" in said
        assert "as before: “Courriel” as email." in said


def test_lines_that_were_not_mended_are_not_blamed_on_their_columns(tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"email": "a@example.com"\n')
    with pytest.raises(InvalidInput, match=r"none of its lines is a JSON object.*first\.$"):
        start("enrichment", file=path)


@pytest.mark.parametrize(
    ("form", "row"),
    [*((form, "2,King, Ada,London") for form in FORMATS), ("xlsx", '2,"King" K, Ada,London')],
)
def test_a_row_with_too_many_cells_is_rejected_until_it_is_mended(tmp_path, form, row):
    run = started_with(tmp_path / "in.csv", f"id,name,city\n1,Bob,Paris\n{row}\n3,bad,Rome\n")
    for again in range(2):
        content = b"".join(RecordsToMend(run).written_as(form))
        run = started_with(tmp_path / f"{again}.{form}", content)
        assert run.result == {"done": 0, "rejected": 2}


def test_a_row_whose_cells_are_put_right_gains_no_column(operator, tmp_path):
    run = started_with(tmp_path / "in.csv", "id,name,city\n1,Bob,Paris\n2,King, Ada,London\n")
    book = openpyxl.load_workbook(io.BytesIO(to_mend(operator, run)))
    book.active["B2"], book.active["C2"], book.active["D2"] = "King, Ada", "London", None
    book.save(mended := io.BytesIO())

    assert list(Export(started_with(tmp_path / "mended.xlsx", mended.getvalue())).rows()) == [
        {"id": "2", "name": "King, Ada", "city": "London"}
    ]

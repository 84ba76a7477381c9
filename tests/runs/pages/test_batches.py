import csv
import gzip
import io
import json
import re
from datetime import timedelta

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from ledger.base import clock
from runs.engine import Fatal, Reject
from runs.files import UnreadableFile, open_records, xlsx_writer
from runs.models import Checkpoint, Run, Snapshot
from runs.models.run import new_id
from runs.operations import control
from runs.status.batch import BatchProgress
from tests.runs.engine.batches.test_shards import batch, outputs
from tests.support.inline import ORDER, finish, ran
from tests.support.ledger_pages import markup

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def stopped():
    def work(number):
        if number == 635:
            raise Fatal("it broke")
        if number % 10 == 0 and number < 600:
            raise Reject("<b>round</b>")
        return {"n": number}

    return ran(batch(range(1, 1001), work, size=10))


def downloaded(client, run, name):
    response = client.get(f"/runs/{run.pk}/{name}")
    assert response.streaming
    return b"".join(response.streaming_content)


def test_the_page_says_where_the_batch_stands_and_its_figures_add_up(operator, stopped):
    page = markup(operator.get(stopped.get_absolute_url()))
    assert "630 of 1,000</strong>, shard 64 of 100" in page
    figures = re.findall(r"<dt>(?:Done|Rejected|Remaining)</dt><dd>(?:<a[^>]*>)?(\d+)", page)
    assert figures == ["571", "59", "370"]
    cells = re.findall(r'<i class="(\w+)" title', page)
    assert cells == ["rejects"] * 59 + ["done"] * 4 + ["failed"] + ["queued"] * 36


def test_the_rate_ignores_a_stop_and_gives_the_finish_time(stopped):
    now = clock.now()
    for number in range(1, 64):
        Checkpoint.objects.filter(number=number).update(
            created_at=now + timedelta(seconds=2 * number)
        )
    Checkpoint.objects.filter(number__lt=60).update(created_at=F("created_at") - timedelta(hours=1))

    progress = BatchProgress.of(control.resume(stopped.pk, "operator"), now)

    assert (progress.rate, progress.finish_at) == (5, now + timedelta(seconds=74))


def test_rejects_are_listed_in_pages_and_outputs_download_midway(operator, stopped):
    first = operator.get(f"/runs/{stopped.pk}/rejects/").text
    assert (first.count("&lt;b&gt;round"), "?after=500" in first) == (50, True)
    assert operator.get(f"/runs/{stopped.pk}/rejects/?after=500").text.count("&lt;b&gt;") == 9
    assert len(downloaded(operator, stopped, "outputs.jsonl").splitlines()) == 571
    assert len(downloaded(operator, stopped, "rejects.csv").splitlines()) == 60


def test_no_download_holds_a_formula_and_json_lines_is_exact(operator):
    row = {"=head": "=1+1", "zip": "00501", "n": 12, "long": 10**20, "x": "a;=2\x01é", "no": None}
    run = ran(batch([row], dict))

    assert json.loads(downloaded(operator, run, "outputs.jsonl")) == row
    text = downloaded(operator, run, "outputs.csv").decode("utf-8-sig")
    for separator in ",;":
        cells = [
            cell for line in csv.reader(io.StringIO(text), delimiter=separator) for cell in line
        ]
        assert not any(cell.startswith("=") for cell in cells)
    sheet = openpyxl.load_workbook(io.BytesIO(downloaded(operator, run, "outputs.xlsx"))).active
    assert [cell.value for cell in sheet[2]][:4] == ["=1+1", "00501", 12, str(10**20)]
    assert {cell.data_type for line in sheet for cell in line} == {"s", "n"}


def test_a_workbook_goes_on_in_another_sheet_at_the_row_limit(monkeypatch):
    monkeypatch.setattr(xlsx_writer, "SHEET_ROWS", 3)
    content = b"".join(xlsx_writer.xlsx_parts([["n"], [1], [2], [3], ["x" * 40_000]]))
    first, second = (list(sheet.values) for sheet in openpyxl.load_workbook(io.BytesIO(content)))
    assert (first, second[:2]) == ([("n",), (1,), (2,)], [("n",), (3,)])
    assert second[2] == ("x" * 32_766 + "…",)


def test_an_upload_is_previewed_and_then_started_once(operator):
    packed = gzip.compress("Customers\n\nID;E-Mail;Ort\n007;a@example.com;Köln\n".encode("cp1252"))
    form = {"id": new_id(), "upload": SimpleUploadedFile("in.csv.gz", packed)}

    preview = markup(operator.post("/start/enrichment/", form))

    assert "in.csv.gz has 1 record." in preview
    assert "Read as email; adds e_mail_valid, e_mail_domain" in preview
    assert not Run.objects.exists()
    confirmed = {"id": form["id"], "copy": re.search(r'name="copy" value="([^"]+)"', preview)[1]}
    assert len({operator.post("/start/enrichment/", confirmed).url for _ in range(2)}) == 1
    assert outputs(finish(Run.objects.get()))[0].items() >= {"ID": "007", "Ort": "Köln"}.items()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Choose a file"),
        ({"path": "../secret-key"}, "CHECKPOINTS_FILES"),
        ({"path": "absent.csv"}, "no such file"),
        (
            {"upload": SimpleUploadedFile("mine.csv", b"%PDF-1")},
            "Cannot read mine.csv: it is a PDF",
        ),
        ({"copy": "1"}, "preview has expired"),
    ],
)
def test_a_file_that_cannot_be_used_leaves_nothing(operator, given, cause):
    assert cause in operator.post("/start/enrichment/", {"id": new_id(), **given}).text
    assert (Run.objects.count(), Snapshot.objects.count()) == (0, 0)


def test_an_agents_annotations_give_its_form(operator):
    form = {f"input-{name}": value for name, value in ORDER.items()}
    form |= {"id": new_id(), "input-items": json.dumps(ORDER["items"])}
    refused = operator.post("/start/fulfillment/", form | {"input-currency": "dollars"})
    assert "not an ISO 4217 currency code" in refused.text

    operator.post("/start/fulfillment/", form)

    assert (Run.objects.get().input, Run.objects.get().started_by) == (ORDER, "operator")


def test_a_file_that_grows_while_it_is_read_is_refused(tmp_path):
    (path := tmp_path / "in.csv").write_text("country\nFR\n")
    with pytest.raises(UnreadableFile, match="changed while"), open_records(path):
        path.write_text("country\nFR\nDE\n")


def test_a_shard_with_nothing_but_rejects_is_drawn_apart(operator):
    def work(number):
        if number > 2:
            raise Reject("no")
        return {}

    page = markup(operator.get(ran(batch(range(6), work, size=2)).get_absolute_url()))
    assert re.findall(r'<i class="(\w+)" title', page) == ["done", "rejects", "rejected"]


def test_a_moving_batch_has_one_count_though_its_runs_row_is_behind(operator, stopped):
    control.resume(stopped.pk, "operator")
    Run.objects.update(records_done=620)
    page = markup(operator.get(stopped.get_absolute_url()))
    assert re.findall(r"(\d+) of 1,000", page) == ["630", "630"]
    assert '<progress value="630"' in page

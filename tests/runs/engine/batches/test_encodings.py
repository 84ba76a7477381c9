"""A guessed encoding is never silent, and every way to start a run can name another."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from runs.engine import InvalidInput, start
from runs.engine.batches.outputs import Export
from runs.models import Run, Schedule, Snapshot, Token
from runs.models.run import new_id
from runs.schedules import scheduler
from tests.support.inline import finish, resumed
from tests.support.ledger_pages import words

NAMES = ["Søren Kjær", "O’Neil", "João", "Zoë Müller"]
TEXT = "name,country\n" + "".join(f"{name},FR\n" for name in NAMES)


@pytest.fixture
def saved_as(database, folder):
    def save(encoding):
        (folder / "in.csv").write_bytes(TEXT.encode(encoding))
        return folder / "in.csv"

    return save


def names(run):
    return [row["name"] for row in Export(finish(run)).rows()]


def notices(run):
    return [event.detail for event in run.events.filter(by="Checkpoints")]


def test_start_and_the_thread_say_what_was_guessed_once(saved_as, operator, capsys):
    for _ in range(2):
        call_command("start", "enrichment", "--key", "a", "--file", saved_as("cp1252"))

    printed, run = capsys.readouterr(), Run.objects.get()
    (notice,) = notices(run)
    assert notice.startswith("in.csv was read as windows-1252, which gives “Søren Kjær”, “O’Neil”")
    assert all(way in notice for way in ("--encoding", "start form", "schedule", "API"))
    assert (printed.out, printed.err) == (f"{run.pk}\n" * 2, f"{notice}\n" * 2)
    assert notice in words(operator.get(run.get_absolute_url()))
    assert names(run) == NAMES


def test_unicode_gets_no_notice(saved_as, capsys):
    call_command("start", "enrichment", "--file", saved_as("utf-8"))
    assert (notices(Run.objects.get()), capsys.readouterr().err) == ([], "")


def test_the_command_python_and_the_api_take_an_encoding(saved_as, client):
    path = saved_as("mac-roman")
    assert names(start("enrichment", file=path)) != NAMES
    call_command("start", "enrichment", "--key", "a", "--file", path, "--encoding", "mac-roman")
    start("enrichment", key="b", file=path, encoding="macintosh")
    body = {"agent": "enrichment", "key": "c", "file": "in.csv", "encoding": "mac-roman"}
    bearer = {"Authorization": f"Bearer {Token.issue('shop', ['start'], [], 'ada')}"}

    def post(**changes):
        return client.post(
            "/api/runs", json.dumps(body | changes), "application/json", headers=bearer
        )

    assert post().status_code == 201
    assert [names(Run.objects.get(key=key)) for key in "abc"] == [NAMES] * 3
    assert post(encoding="klingon").json()["field"] == "encoding"


def test_the_preview_shows_the_guess_and_the_form_takes_another(database, operator):
    def preview(**more):
        upload = SimpleUploadedFile("in.csv", TEXT.encode("mac-roman"))
        return operator.post("/start/enrichment/", {"id": new_id(), "upload": upload, **more})

    assert "in.csv was read as windows-125" in words(preview())
    assert list(preview(encoding="klingon").context["form"].errors) == ["encoding"]
    right = preview(encoding="mac-roman")
    assert "in.csv was read as mac-roman, which gives “Søren Kjær”" in words(right)
    operator.post(
        "/start/enrichment/", {"id": new_id(), "copy": right.context["form"]["copy"].value()}
    )
    assert (names(Run.objects.get()), len(notices(Run.objects.get()))) == (NAMES, 1)


def test_a_night_that_does_not_decode_names_its_line_and_a_corrected_schedule_mends_it(saved_as):
    path = saved_as("mac-roman")
    given = ("--agent", "enrichment", "--cron", "0 2 * * *", "--file", path)
    call_command("schedule", "add", "N", *given, "--encoding", "utf-8")
    schedule = Schedule.objects.get()
    run = finish(scheduler.run_by_hand(schedule.pk, schedule.next_at, "ada"))
    assert (run.reason, "line 2 is not UTF-8 text" in run.error) == ("file_unreadable", True)

    call_command("schedule", "edit", "N", "--encoding", "mac-roman")

    assert names(resumed(run)) == NAMES
    assert ["was read as mac-roman" in notice for notice in notices(run)] == [True]
    with pytest.raises(CommandError, match="--encoding: 'rot13' is not an encoding"):
        call_command("schedule", "edit", "N", "--encoding", "rot13")


def test_a_bad_encoding_starts_nothing(saved_as):
    with pytest.raises(InvalidInput, match="'base64' is not an encoding"):
        start("enrichment", file=saved_as("utf-8"), encoding="base64")
    with pytest.raises(InvalidInput, match="An encoding is for a file"):
        start("visits", input={"urls": []}, encoding="utf-8")
    assert (Run.objects.count(), Snapshot.objects.count()) == (0, 0)

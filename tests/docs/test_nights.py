import csv
from datetime import date, timedelta

import pytest

from runs.engine import find_run, start
from tests.docs.examples import commands, shell
from tests.support.inline import finish
from tests.support.waiting import until


@pytest.mark.thorough
def test_a_schedule_runs_three_past_nights(processes):
    folder, (add, backfill) = processes.folder, commands("schedule")
    processes.env["CHECKPOINTS_FILES"] = str(folder)
    days = [date.today() - timedelta(days=ago) for ago in (5, 4, 3)]  # noqa: DTZ011
    for day in days:
        (folder / f"customers-{day}.csv").write_text("name,country\nAnne,France\n")
    backfill = backfill.replace("2026-12-01", str(days[0])).replace("2026-12-03", str(days[2]))

    shell(processes, add.replace("/data", str(folder)))
    assert str(days[1]) in shell(processes, backfill).stdout
    shell(processes, f"{backfill.strip()} --yes")
    processes.work("batch")

    until((folder / f"enriched-{days[2]}.csv").exists, "the last night's result")
    assert all("Anne,France,FR" in (folder / f"enriched-{day}.csv").read_text() for day in days)


@pytest.mark.thorough
def test_a_rejected_row_is_mended_and_done(processes):
    file, to_mend = processes.folder / "monday.csv", processes.folder / "to-mend.csv"
    file.write_text("name,country\nAnne,France\nSmith, Bob,Peru\nEva,Spain\n")
    assert finish(start("enrichment", key="monday", file=file)).result["rejected"] == 1
    export, begin = commands("rejects")

    shell(processes, export)
    header, _ = csv.reader(to_mend.read_text("utf-8-sig").splitlines())
    to_mend.write_text(f'{",".join(header)}\n"Smith, Bob",Peru,\n')
    shell(processes, begin)

    run = finish(find_run("enrichment", key="monday-mended"))
    assert run.result == {"done": 1, "rejected": 0}

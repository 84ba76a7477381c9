"""kill -9 in each of the three patterns, judged by what the outside world saw."""

import csv
import io
from collections import Counter

import pytest

from runs.engine import start
from runs.engine.batches.outputs import Export
from runs.models import Checkpoint
from tests.support.inline import STAGES, order
from tests.support.processes import kill_worker
from tests.support.provider import LOSE
from tests.support.waiting import fresh, reaches, until


@pytest.mark.parametrize("victim", ["worker", "host"])
def test_research_killed_after_nine_sources_goes_on_at_ten(processes, provider, victim):
    sources = [provider.page(number) for number in range(1, 13)]
    tenth = provider.gate("10")
    run = start("research", input={"question": "What outlives a crash?", "sources": sources})
    host = processes.work("research", CHECKPOINTS_LEASE_SECONDS="1" if victim == "host" else "600")
    tenth.wait()

    if victim == "worker":
        kill_worker(run)  # with a lease of 600 s, only seeing the death can free the run
    else:
        processes.kill_host(host)
        processes.work("research")

    report = reaches(run, "succeeded").result["report"]
    assert [name for name, _ in provider.requests] == [*map(str, [*range(1, 11), 10, 11, 12])]
    assert all(f"/pages/{number}" in report for number in range(1, 13))
    ninth = Checkpoint.objects.get(step__name__startswith="source 9:").value
    assert (ninth["url"], ninth["text"][:11]) == (sources[8], "Page 9 says")


@pytest.mark.parametrize("after", [False, True], ids=["before it is done", "after it is done"])
def test_an_order_killed_in_every_call_does_each_once(processes, provider, after):
    gates = [provider.gate(stage, after=after) for stage in STAGES]
    run = order()
    processes.work()

    for gate in gates:
        gate.wait()
        kill_worker(run)
        gate.open()

    assert reaches(run, "succeeded").result == provider.ids()
    assert provider.done() == STAGES
    assert provider.asked() == dict.fromkeys(STAGES, 2)


@pytest.mark.thorough
def test_an_order_whose_host_dies_is_charged_once(processes, provider):
    charged = provider.gate("payment", after=True)
    run = order()
    host = processes.work(CHECKPOINTS_LEASE_SECONDS="1")
    charged.wait()

    processes.kill_host(host)
    processes.work()

    assert reaches(run, "succeeded").result == provider.ids()
    assert provider.done() == STAGES


def test_a_provider_with_no_key_is_looked_up_rather_than_sent_again(processes, provider):
    provider.dedupes = False
    charged = provider.gate("payment", after=True)
    run = order()
    processes.work(CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0", CHECKPOINTS_PAYMENT_LOOKUP="1")
    charged.wait()

    kill_worker(run)

    assert reaches(run, "succeeded").result == provider.ids()
    assert provider.asked()["payment"] == 1


def test_a_provider_with_no_key_and_no_lookup_blocks_the_order(processes, provider):
    provider.dedupes = False
    charged = provider.gate("payment", after=True)
    run = order()
    processes.work(CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0")
    charged.wait()

    kill_worker(run)

    assert "may have happened" in reaches(run, "blocked").error
    assert provider.asked() == {"payment": 1}


def test_a_batch_killed_at_each_edge_redoes_at_most_a_shard(processes, tmp_path):
    edges = [1, 499, 500, 501, 1200]
    log = tmp_path / "seen"
    run = start("numbers", input={"log": str(log), "count": 1200, "die_once_at": edges})
    processes.work("batch")

    assert reaches(run, "succeeded").result == 1200

    shard_up_to = {1: 1, 499: 1, 500: 1, 501: 501, 1200: 1001}
    lost = Counter(n for edge in edges for n in range(shard_up_to[edge], edge + 1))
    assert Counter(map(int, log.read_text().split())) == Counter(range(1, 1201)) + lost
    assert [row["number"] for row in Export(run).rows()] == list(range(1, 1201))


def test_enrichment_goes_on_from_its_snapshot_after_a_kill(processes, provider, tmp_path):
    file = tmp_path / "customers.csv"
    rows = [f"{n:05},c{n}@example.com,020 7946 0{n % 1000:03},UK\n" for n in range(6000)]
    file.write_text("id,email,phone,country\n" + "".join(rows))
    run = start("enrichment", file=file)
    file.write_text("id,email\n1,replaced@example.com\n")
    halfway = provider.gate("halfway")
    processes.env["CHECKPOINTS_AGENTS"] = "tests.crash.held_enrichment"
    processes.work("batch", HELD_ID="03250", HELD_URL=provider.page("halfway"))
    halfway.wait()
    until(lambda: fresh(run).records_done)

    kill_worker(run)
    file.unlink()

    assert reaches(run, "succeeded").attempt == 2
    exported = list(csv.DictReader(io.StringIO(processes.run("export", run.pk).stdout)))
    assert [row["id"] for row in exported] == [f"{n:05}" for n in range(6000)]
    assert exported[7] == {
        **{"id": "00007", "email": "c7@example.com", "phone": "020 7946 0007", "country": "UK"},
        **{"email_valid": "true", "email_domain": "example.com", "phone_e164": "+442079460007"},
        **{"phone_type": "fixed_line", "phone_time_zone": "Europe/London"},
        **{"country_iso": "GB", "country_name": "United Kingdom"},
    }


def test_absence_is_believed_once_the_sender_has_ended_and_time_has_passed(processes, provider):
    provider.dedupes = False
    provider.fail("payment", LOSE)
    run = order()
    processes.work(
        CHECKPOINTS_PAYMENT_DEDUPES_SECONDS="0",
        CHECKPOINTS_PAYMENT_LOOKUP="1",
        CHECKPOINTS_PAYMENT_SETTLES_SECONDS="0.5",
    )

    reaches(run, "succeeded")
    assert provider.done() == STAGES

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs.agents.research import AT_ONCE, read
from runs.agents.research.citations import Checker
from runs.agents.research.hosts import one_from_each_host
from runs.engine import start
from runs.models import Run
from runs.providers import web
from runs.providers.web import documents
from tests.support.hosts import Hosts
from tests.support.inline import finish, ran, resumed
from tests.support.model import prompt_of

SOURCE = "The log is flushed to disk at commit. It is kept for 30 days.\nVacuum reclaims dead rows."


def research(provider, *pages):
    sources = [provider.page(page) for page in pages]
    return finish(
        start("research", input={"question": "What outlives a crash?", "sources": sources})
    )


def test_a_source_that_is_gone_or_stays_down_is_named_and_only_the_second_is_retried(
    database, provider
):
    provider.fail("gone", 404)
    provider.fail("down", *[503] * 4)
    provider.fail("flaky", 503)

    report = research(provider, "gone", "down", "flaky").result["report"]

    assert provider.asked() == {"gone": 1, "down": 4, "flaky": 2}
    assert f"1. Not read: <{provider.page('gone')}> (the server answered 404" in report
    assert f"2. Not read: <{provider.page('down')}> (the server answered 503" in report


def test_it_fails_when_nothing_could_be_read_and_resume_reads_again(database, provider, settings):
    settings.CHECKPOINTS_FETCH_ALLOW = []
    run = research(provider, "a")
    assert "CHECKPOINTS_FETCH_ALLOW" in run.error
    assert (resumed(run).state, provider.requests) == ("failed", [])

    settings.CHECKPOINTS_FETCH_ALLOW = ["127.0.0.1"]
    assert "Read 1 of 1" in resumed(run).result["report"]


def test_a_host_is_one_host_whatever_its_scheme_port_or_case():
    urls = ["http://a.example/1", "https://A.example.:8443/2", "http://b.example", "http://[bad"]
    assert list(one_from_each_host(dict(zip("1234", urls, strict=True)))) == [
        ["1", "3", "4"],
        ["2"],
    ]


def test_a_run_that_began_one_source_at_a_time_fetches_only_the_rest(database, settings):
    settings.CHECKPOINTS_FETCH_ALLOW = [Hosts.network]
    with Hosts(2) as hosts:
        urls = [host.page(name) for host in hosts for name in "ab"]

        def with_no_outline(url):
            return web.fetch(url, allow=[Hosts.network])

        def as_in_0_1_0(run):
            for number, url in enumerate(urls, 1):
                run.step(f"source {number}: {url}", with_no_outline, url, retries=0)

        hosts[1].fail("b", 503)
        run = ran(as_in_0_1_0)
        like = start("research", input={"question": "A crash?", "sources": urls})
        Run.objects.filter(pk=run.pk).update(agent="research", input_json=like.input_json)
        like.delete()

        report = resumed(run).result["report"]
        assert "Read 4 of 4" in report
        assert 'crash." [1]' in report
        assert [host.asked() for host in hosts] == [{"a": 1, "b": 1}, {"a": 1, "b": 2}]


def test_a_process_holds_few_pages_and_parses_fewer(provider, monkeypatch):
    going, most, lock = {"fetch": 0, "parse": 0}, {"fetch": 0, "parse": 0}, threading.Lock()

    def counted(what, function):
        def call(*args, **options):
            with lock:
                going[what] += 1
                most[what] = max(most[what], going[what])
            time.sleep(0.02)
            result = function(*args, **options)
            with lock:
                going[what] -= 1
            return result

        return call

    monkeypatch.setattr(web, "fetch", counted("fetch", web.fetch))
    monkeypatch.setattr(documents, "read_document", counted("parse", documents.read_document))
    with ThreadPoolExecutor(2 * AT_ONCE) as threads:
        list(threads.map(read, map(provider.page, range(2 * AT_ONCE))))

    assert most["fetch"] <= AT_ONCE
    assert most["parse"] <= 2


def test_a_synthesis_is_checked_shown_as_text_and_downloaded(database, provider, model, operator):
    written = (
        "A checkpoint outlives a crash [1]. Cats are liquid [2]. ![x](//a.example) <img src=x> [9]"
    )
    model.script = lambda request: written if prompt_of(request).startswith("Notes") else "A note."

    run = research(provider, "a", "b")

    report = operator.get(f"/runs/{run.pk}/report.md").text
    assert report == run.result["report"]
    assert "crash. [1] Cats are liquid. *(cited 2, where it was not found)*" in report
    assert "1 of its 3 sentences" in report
    assert not any("tools" in request for request in model.requests)
    article = operator.get(run.get_absolute_url()).text.split("<article")[1].split("</article>")[0]
    assert "<img" not in article
    assert article.count("<a ") == 2


def test_long_sources_and_long_notes_are_taken_in_chunks_that_fit(
    database, provider, model, settings
):
    settings.CHECKPOINTS_MODEL_CONTEXT = 2000
    provider.fail("long", (200, " ".join(f"wörd{number}" for number in range(3000))))
    model.script = lambda request: "note " * 400

    assert research(provider, "long").state == "succeeded"

    prompts = list(map(prompt_of, model.requests))
    assert max(len(prompt.encode()) for prompt in prompts) < 3100
    texts = [prompt.split("\n\nQuestion")[0][6:] for prompt in prompts if prompt.startswith("Text")]
    assert "".join(texts).replace("\n", "").count("wörd") == 3000


@pytest.mark.parametrize(
    ("sentence", "sources", "failed"),
    [
        ("At commit, the log gets flushed [1].", [1], []),
        ("At commit, the log gets flushed. [1, 2]", [1], [2]),
        ("At commit, the log gets flushed [7].", [], [7]),
        ("The log is kept for 90 days [1].", [], [1]),
        ('The log is "flushed at commit to disk" [1].', [], [1]),
        ('The log is "flushed to disk at commit" [1].', [1], []),
        ("Vacuum reclaims dead rows.", [1], []),
        ("Indexes speed up queries.", [], []),
    ],
)
def test_a_citation_stands_only_if_its_source_bears_it_out(sentence, sources, failed):
    (claim,) = Checker({1: SOURCE, 2: "Something else entirely."}).claims(sentence)
    assert (claim.sources, claim.failed) == (sources, failed)


def test_a_chunk_that_the_model_refuses_is_halved_and_then_named(database, provider, model):
    provider.fail("long", (200, "fine " * 400 + "forbidden"))
    model.script = lambda request: (400, {}) if "forbidden" in prompt_of(request) else "It is fine."
    assert "Some of the text got no notes" in research(provider, "long").result["report"]
    assert len(model.requests) == 6

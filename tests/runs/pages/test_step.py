"""A step's page: its tries, its times and its lines."""

import logging
import re
from html import unescape
from itertools import count

import pytest
from django.urls import reverse

from runs.engine import Fatal
from runs.models import Step
from runs.operations.mend import mend
from tests.support.forms import signed_in
from tests.support.inline import finish, ran

log = logging.getLogger("shop.pages")


@pytest.fixture
def client(database):
    return signed_in("viewer")


def address(run, step):
    return reverse("checkpoints:step", args=[run.pk, step.pk])


def words(response):
    assert response.status_code == 200
    return unescape(" ".join(re.sub(r"<[^>]+>", "", response.text).split()))


def test_it_shows_each_try_with_its_error_and_its_lines_as_text(client):
    tries = count(1)

    def flaky():
        log.warning("<b>try %d</b>\n00:00:00.000 ERROR forged", number := next(tries))
        if number < 23:
            raise ValueError(f"<i>error {number}</i>")
        return "the value"

    run = ran(lambda run: run.step("flaky", flaky, retries=30))
    page = client.get(address(run, run.steps.get()))
    said = words(page)

    assert re.search(r"and done \d+ m?s later\. 22 failed tries", said)
    assert re.search(r"after a try of \d+ m?s\..*the value.*WARNING shop.pages: <b>try 23<", said)
    assert re.search(
        r"Try 8 failed after \d+ m?s, at [^,]+, in attempt 8\. <i>error 8</i> .*<b>try 8</b>"
        r".*Traceback.* 2 tries between these are not kept\. Try 5 failed",
        said,
    )
    assert not re.search(r"<b>|<i>|\n00:00:00", page.text)
    assert "lost a worker" not in said


def test_it_says_where_a_log_was_cut(client):
    def floods():
        for number in range(1500):
            log.warning("line %d", number)
        log.warning("long " * 1000)

    run = ran(lambda run: run.step("floods", floods))
    said = words(client.get(address(run, run.steps.get())))

    assert "Logged 1,501 lines, not all kept" in said
    assert re.search(r"line 99 1,301 lines were cut out here\. \S+ WARNING \S+ line 1401 ", said)
    assert said.count("That line had 5,000 characters, and its middle was cut out.") == 1


def test_control_characters_in_a_line_are_spelled_out(client):
    run = ran(lambda run: run.step("says", log.warning, "\x1b[31mred \u202eevil\tשלום"))
    assert "\\x1b[31mred \\u202eevil\tשלום" in client.get(address(run, run.steps.get())).text


@pytest.mark.parametrize(
    ("size", "logs", "folded"), [(1000, True, True), (1000, False, False), (10, True, False)]
)
def test_a_long_value_does_not_bury_the_log(client, size, logs, folded):
    def fetch():
        if logs:
            log.warning("fetched")
        return "y" * size

    run = ran(lambda run: run.step("fetch", fetch))
    page = client.get(address(run, run.steps.get()))
    assert ('<details id="value-1">' in page.text, "y" * size in page.text) == (folded, True)


def test_a_step_that_was_set_aside_keeps_its_tries_apart_from_the_new_ones(client):
    tries = count(1)

    def fails():
        log.warning("time %d", next(tries))
        raise Fatal("no")

    run = ran(lambda run: run.step("fails", fails))
    old = run.steps.get()
    run = finish(mend(run.pk, "ada", from_step="fails"))

    pages = [words(client.get(address(run, step))) for step in (old, run.steps.get())]
    assert [re.findall(r"shop.pages: (time \d)", each) for each in pages] == [
        ["time 1"],
        ["time 2"],
    ]


def test_a_batch_leads_to_its_ranges_and_no_other_run_does(client):
    def work(number):
        log.warning("record %d", number)
        if number == 4:
            raise Fatal("down")
        return {}

    run = ran(lambda run: run.shards("all", [1, 2, 3, 4], work, size=1, workers=2).done)
    batch = client.get(address(run, run.steps.get()))
    links = re.findall(r'href="([^"]+)">Range \d', batch.text)
    first, second = (words(client.get(each)) for each in links)

    assert "Range 2 has 1 failed try." in words(batch)
    assert re.findall(r"pages: record (\d)", first) == ["2", "1"]
    assert re.findall(r"pages: record (\d)", second) == ["4", "3"]
    assert "Range 2 of a batch in" in second
    theirs = Step.objects.filter(run__range_of=run).first()
    assert client.get(address(ran(lambda run: None), theirs)).status_code == 404

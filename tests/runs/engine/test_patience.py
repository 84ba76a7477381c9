"""A provider that asks for patience gets it, and Pause then Resume changes no wait."""

from datetime import timedelta

import pytest

from ledger.actions import NotSent, Unavailable, action
from ledger.base import clock
from ledger.models import Entry
from runs.engine import RetryLater
from runs.operations import control
from tests.support.inline import finish, ran, resumed
from tests.support.time import skip

pytestmark = pytest.mark.usefixtures("database")


def answering(calls, *answers):
    """The last answer repeats."""

    def call(*_):
        answer = answers[min(len(calls), len(answers) - 1)]
        calls.append(answer)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    return call


def sending(send, find=None, **options):
    declared = action("thing", **options)(send)
    declared.find = find
    return lambda run: run.effect(declared, "1").confirmation_id


def due_in(run):
    return (run.due_at - clock.now()).total_seconds()


def later(run):
    skip(days=31)
    return finish(run)


@pytest.mark.parametrize("wait", [60, timedelta(minutes=1)])
def test_not_sent_waits_as_asked_and_spends_no_try(wait):
    calls = []
    run = ran(sending(answering(calls, *[NotSent("429", retry_after=wait)] * 3, "id"), retries=0))

    for _ in range(3):
        assert (run.state, run.reason, Entry.objects.get().state) == (
            "waiting",
            "provider",
            "unsent",
        )
        assert 55 < due_in(run) <= 60
        run = later(run)
    assert (run.result, len(calls)) == ("id", 4)


def test_past_the_total_it_fails_and_says_so_and_resume_begins_anew():
    run = ran(sending(answering([], NotSent("429", retry_after=timedelta(days=1)))))
    run = later(later(later(run)))

    assert (run.state, run.reason, run.attempt) == ("failed", "not_sent", 4)
    assert run.error.endswith(
        "429. The provider asked for a wait of 24 hours after 3 days of waiting, "
        "and a step waits at most 3 days in all"
    )
    assert later(resumed(run)).state == "waiting"


def test_asking_for_no_wait_again_and_again_does_not_spin():
    run = ran(sending(answering([], NotSent("429", retry_after=0))))
    for _ in range(5):
        run = later(run)

    assert run.reason == "provider"
    assert (run.due_at - run.changed_at).total_seconds() > 0.7


@pytest.mark.parametrize("wait", ["soon", float("nan"), True])
def test_a_bad_wait_is_named_and_leaves_no_doubt(wait):
    def send(call):
        raise NotSent("429", retry_after=wait)

    run = ran(sending(send))

    assert (run.reason, Entry.objects.get().state) == ("not_sent", "unsent")
    assert f"429 (retry_after must be a timedelta or seconds, not {wait!r})" in run.error


@pytest.mark.parametrize(
    "busy",
    [
        Unavailable("503", retry_after=60),
        ExceptionGroup("", [OSError(), NotSent("429", retry_after=60)]),
    ],
)
def test_unavailable_stays_in_doubt_and_is_settled_only_after_the_wait(busy):
    sends, lookups = [], []
    run = ran(sending(answering(sends, busy), answering(lookups, busy, "id"), retries=0))

    for asked in (0, 1):
        assert (run.reason, Entry.objects.get().state) == ("provider", "unknown")
        assert (55 < due_in(run) <= 60, len(lookups)) == (True, asked)
        run = later(run)
    assert (run.result, len(sends)) == ("id", 1)


@pytest.mark.parametrize(("asked", "days"), [(7, 7), (400, 30)])
def test_retry_later_is_honoured_for_up_to_thirty_days(asked, days):
    run = ran(lambda run: run.step("a", answering([], RetryLater("429", timedelta(days=asked)))))

    assert due_in(run) == pytest.approx(days * 86_400, abs=10)


@pytest.mark.parametrize("error", [OSError("down"), NotSent("429", retry_after=60)])
@pytest.mark.parametrize("kind", ["step", "shards", "effect"])
def test_pause_then_resume_neither_shortens_nor_restarts_a_wait(kind, error, settings):
    settings.CHECKPOINTS_RETRY_SECONDS = 60
    calls = []
    call = answering(calls, error, "id" if kind == "effect" else {})
    agents = {
        "step": lambda run: run.step("a", call),
        "shards": lambda run: run.shards("a", [1], call).done,
        "effect": sending(call, dedupes_for=86_400),
    }
    before = ran(agents[kind])

    for _ in range(2):
        run = resumed(control.pause(before.pk, "operator"))
        assert (run.reason, run.due_at, run.error) == (before.reason, before.due_at, before.error)
    assert len(calls) == 1
    assert later(run).state == "succeeded"

"""`ledger.actions`, `run.effect`, and the commands that work on the ledger."""

from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError

from ledger.actions import InProgress, NotSent, Refused, action
from tests.support.inline import drain
from tests.support.routes import as_a
from tests.support.waiting import until
from tests.upgrade.interface_0_1_0.using import (
    entry_page,
    finished,
    has,
    link,
    order,
    ran,
    submit,
    unique,
)

pytestmark = pytest.mark.usefixtures("database")


def scripted(*answers, name=None, **options):
    """An action that raises or returns each answer in turn, and the calls that it gets."""
    calls = []

    @action(name=name or unique(), **options)
    def send(call, *, amount):
        calls.append(call)
        return given(answers[min(len(calls), len(answers)) - 1])

    return send, calls


def given(answer):
    if isinstance(answer, Exception):
        raise answer
    return answer


def asking(send):
    return lambda run: run.effect(send, "1042", amount=5).confirmation_id


@pytest.mark.parametrize(
    ("options", "seconds"),
    [({}, 30), ({"timeout": 300}, 300), ({"timeout": timedelta(hours=1)}, 3600)],
)
def test_an_effect_is_sent_once_across_runs_with_its_call(options, seconds, show):
    send, calls = scripted("ch_1", name="pinned-charge", **options)
    first, second = ran(asking(send)), ran(asking(send))

    (call,) = calls
    assert (first.result, second.result) == ("ch_1", "ch_1")
    assert (call.subject, call.request, call.reference) == ("1042", {"amount": 5}, None)
    assert isinstance(call.key, str)
    assert seconds - 25 < call.seconds_left() <= seconds
    assert seconds - 25 < (call.deadline - datetime.now(UTC)).total_seconds() <= seconds
    (entry,) = show(first.id)["ledger"]
    has(entry, action="pinned-charge", subject="1042", state="confirmed", confirmation_id="ch_1")


@pytest.mark.parametrize(
    ("error", "options", "expected"),
    [
        (Refused("no"), {}, ("failed", "refused", 1)),
        (NotSent("no"), {}, ("failed", "unsent", 4)),
        (NotSent("no"), {"retries": 1}, ("failed", "unsent", 2)),
        (OSError("no"), {"dedupes_for": None, "settles_after": None}, ("blocked", "unknown", 1)),
    ],
)
def test_what_each_exception_means(error, options, expected, show):
    send, calls = scripted(error, **options)
    run = ran(asking(send))
    assert (run.state, show(run.id)["ledger"][0]["state"], len(calls)) == expected


def test_a_refusal_is_resumed_under_a_new_key(resumed):
    send, calls = scripted(Refused("no"), "ch_1")
    assert resumed(ran(asking(send))).result == "ch_1"
    assert calls[0].key != calls[1].key


@pytest.mark.parametrize("span", [3600, timedelta(hours=24)])
def test_with_a_key_a_doubt_is_sent_again_and_a_reference_is_remembered(span):
    seen = []

    @action(unique(), dedupes_for=span)
    def send(call, *, amount):
        seen.append((call.key, call.reference, call.remember(f"intent-{len(seen)}")))
        return given("ch_1" if len(seen) > 1 else OSError("lost"))

    assert ran(asking(send)).result == "ch_1"
    assert seen == [(seen[0][0], None, "intent-0"), (seen[0][0], "intent-0", "intent-0")]


@pytest.mark.parametrize(
    ("answers", "settles_after", "expected"),
    [
        (["ch_1"], None, ("succeeded", "confirmed", 1)),
        ([InProgress("wait"), "ch_1"], None, ("succeeded", "confirmed", 1)),
        ([Refused("declined")], None, ("failed", "refused", 1)),
        ([None], None, ("blocked", "unknown", 1)),
        ([None], timedelta(milliseconds=1), ("succeeded", "confirmed", 2)),
    ],
)
def test_a_lookup_settles_a_doubt(answers, settles_after, expected, show):
    send, calls = scripted(OSError("lost"), "ch_1", settles_after=settles_after)
    asked = []

    @send.lookup
    def find(call, *, amount):
        asked.append((call.key, amount))
        return given(answers[min(len(asked), len(answers)) - 1])

    run = ran(asking(send))
    until(lambda: finished(run).state != "waiting")
    assert (run.state, show(run.id)["ledger"][0]["state"], len(calls)) == expected
    assert asked[0] == (calls[0].key, 5)


@pytest.mark.parametrize(("provider", "state"), [("old", "succeeded"), ("new", "blocked")])
def test_a_doubt_blocks_under_another_provider(provider, state, resumed):
    options = {"name": unique(), "dedupes_for": 3600, "retries": 0}
    send, _ = scripted(OSError("lost"), provider="old", **options)
    run = ran(lambda run: asking(send)(run))
    send, _ = scripted("ch_1", provider=provider, **options)
    assert resumed(run).state == state


def test_an_undo_whose_answer_is_lost_is_looked_up(show):
    send, _ = scripted("ch_1", name=(name := unique()))
    undone = []

    @send.undo
    def reverse(call, confirmation_id):
        undone.append((call.subject, confirmation_id))
        raise OSError("lost")

    @send.undo_lookup
    def find(call, confirmation_id):
        return f"re-{confirmation_id}" if undone else None

    run, admin = ran(asking(send)), as_a("admin")
    submit(admin, link(admin, entry_page(admin, name, "1042"), "(?i)undo|refund"), reason="Asked")
    drain()

    assert (show(run.id)["ledger"][0]["state"], undone) == ("reversed", [("1042", "ch_1")])
    assert "re-ch_1" in admin.get("/ledger/").text


@pytest.mark.parametrize(("named", "sent"), [([], []), (["reservation"], ["payment"])])
def test_hold_and_release(named, sent, command, provider):
    run = order()
    command("hold", *named)
    assert (finished(run).state, provider.done()) == ("waiting", sent)
    command("release", *named)
    assert finished(order(order_id="after")).state == "succeeded"


def test_reconcile_lists_each_difference_and_exits_with_1(command, provider, capfdbinary):
    send, _ = scripted("ch_1", name=(name := unique()))
    send.lookup(lambda call, amount: "ch_other")
    ran(asking(send))
    finished(order())
    today = datetime.now(UTC).date()

    assert "ch_other" not in command("reconcile", "--action", "payment")
    assert "ch_other" not in command("reconcile", "--since", today + timedelta(days=2))
    for flags in [[], ["--action", name, "--since", today - timedelta(days=1)]]:
        with pytest.raises(CommandError) as refusal:
            command("reconcile", *flags)
        assert (refusal.value.returncode, b"ch_other" in capfdbinary.readouterr().out) == (1, True)

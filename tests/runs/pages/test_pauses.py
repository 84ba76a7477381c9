"""A pause holds until a person lifts it, and a button acts on the run as it was shown."""

import pytest

from ledger import amendments
from runs.engine import Fatal
from runs.engine.errors import NotPossible
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.operations import bulk_resume, control
from runs.status.groups import Group
from tests.support.forms import Button
from tests.support.inline import STAGES, claim, drain, finish, order, started
from tests.support.ledger_pages import entry_of, needs_a_person, words
from tests.support.provider import DROP
from tests.support.waiting import fresh

pytestmark = pytest.mark.usefixtures("database")


def failed(provider, stage="reservation", **changes):
    provider.fail(stage, *[429] * 4)
    return finish(order(**changes))


def test_a_pause_outlasts_the_failure_of_the_step_in_hand(operator):
    def fail(run_id):
        control.pause(run_id, "ada")
        raise Fatal("it broke")

    run = finish(started(lambda run: run.step("ship", fail, run.id)))

    assert (run.state, run.is_paused) == ("failed", True)
    assert "it broke. It is paused, so only its own Resume moves it." in needs_a_person(operator)
    with pytest.raises(NotPossible):
        bulk_resume.begin(Group(run.agent, run.stage), "safe", "bob", per_minute=60)
    with pytest.raises(NotPossible, match="was paused by ada"):
        control.resume(run.pk, "its file's arrival", by_itself=True)
    assert "Resumed." in Button(operator, run.get_absolute_url(), "Resume").press()
    assert (fresh(run).state, fresh(run).is_paused) == ("queued", False)


def test_a_failed_run_is_kept_out_of_a_bulk_resume_that_has_begun(operator, provider):
    kept, other = failed(provider), failed(provider, order_id="1043")
    group = Group("fulfillment", "reservation")
    bulk_resume.begin(group, "safe", "bob", per_minute=2400)

    Button(operator, f"/runs/{kept.pk}/pause/", "Pause this run").press()
    for _ in range(3):
        bulk_resume.advance_bulk_resumes()
        drain()

    assert (fresh(kept).state, fresh(other).state) == ("failed", "succeeded")
    page = words(operator.get(group.path))
    assert "1 of these is paused, and left out of bulk resumes." in page
    assert "Resume all" not in page


def test_a_resume_that_was_shown_before_a_pause_does_not_lift_it(operator, provider):
    run = failed(provider)
    stale = Button(operator, "/", "Resume")
    control.pause(run.pk, "ada")

    assert "has changed since that page was shown, so this press did nothing" in stale.press()
    assert finish(run).is_paused
    Button(operator, "/", "Resume").press()
    assert (finish(run).state, provider.done()) == ("succeeded", STAGES)


def test_a_resume_that_said_skips_payment_never_charges_again(operator, provider):
    run = failed(provider)
    stale = Button(operator, run.get_absolute_url(), "Resume")
    amendments.amend(entry_of().pk, entry_of().version, "again", by="ada", reason="Asked for")

    assert "Sends payment of $84.20 again, as amended." in stale.press()
    assert (finish(run).state, provider.done()) == ("failed", ["payment"])


def test_a_cancel_that_was_shown_before_a_resume_does_nothing(operator, provider):
    run = failed(provider)
    stale = Button(operator, f"/runs/{run.pk}/cancel/", "Cancel this run")
    control.resume(run.pk, "ada")
    assert "this press did nothing" in stale.press()
    assert finish(run).state == "succeeded"


def test_back_and_a_second_press_of_pause_does_not_pause_it_again(operator):
    run = order()
    button = Button(operator, f"/runs/{run.pk}/pause/", "Pause this run")
    button.press()
    control.resume(run.pk, "ada")
    assert "had already been sent, and acted only once" in button.press()
    assert fresh(run).state == "queued"


def test_a_pause_in_the_last_step_is_said_to_have_come_too_late(operator):
    def pause(run_id):
        control.pause(run_id, "ada")

    late = finish(started(lambda run: run.step("last", pause, run.id)))
    in_time = finish(started(lambda run: [run.step("a", pause, run.id), run.step("b", str)]))
    finish(control.resume(in_time.pk, "bob"))

    assert "ada's pause came too late" in words(operator.get(late.get_absolute_url()))
    assert "too late" not in words(operator.get(in_time.get_absolute_url()))


def test_only_a_paused_order_that_was_charged_needs_a_person(operator, provider):
    control.pause(order(order_id="1043").pk, "ada")
    control.pause(control.resume(failed(provider).pk, "ada").pk, "ada")
    said = needs_a_person(operator)
    assert "Paused after 1 of 3 steps. The customer has been charged $84.20." in said
    assert "1043" not in said


def test_an_empty_note_is_not_passed_off_as_added(operator):
    run = order()
    said = Button(operator, run.get_absolute_url(), "Add note").press(text="  ")
    assert ("The note was empty" in said, run.events.count()) == (True, 0)


def test_a_paused_order_that_is_paid_with_no_checkpoint_is_on_home(operator, provider):
    provider.fail("payment", DROP)
    run = order()
    execute(claim(), Watch())
    control.pause(run.pk, "ada")
    entry = entry_of()

    amendments.amend(
        entry.pk, entry.version, "happened", by="ada", reason="Seen", confirmation_id="id-1"
    )

    assert "The customer has been charged $84.20." in needs_a_person(operator)


def test_a_stale_resume_does_not_lift_a_later_pause_of_a_running_run(operator):
    run = order()
    claim()
    control.pause(run.pk, "ada")
    stale = Button(operator, run.get_absolute_url(), "Resume")
    control.resume(run.pk, "ada")
    control.pause(run.pk, "bob")

    stale.press()

    assert fresh(run).is_paused

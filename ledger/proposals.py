"""An entry holds one proposal, and several runs may be stopped at it, each with its own request."""

from typing import Any

from django.db.models import F

from ledger.base.reasons import Reason
from ledger.models import Entry, State


def next_proposal(entry: Entry) -> str:
    """The latest request that a run still waits with and the entry doesn't satisfy; or "".

    A run that is running makes its own proposal if it stops.
    """
    waiting = entry.steps.exclude(run__state__in=["succeeded", "cancelled", "running"])
    asked = waiting.order_by("-pk").values_list("request_json", flat=True)
    return next((each for each in asked if each and not entry.satisfies(each)), "")


def withdraw_proposal(entry: Entry) -> None:
    """Call it once the run that made it has ceased to ask for it."""
    # A new version, so that a form which showed the old proposal can't accept the next.
    version = F("version") + int(entry.state == State.CONFIRMED)
    Entry.objects.filter(pk=entry.pk).update(proposed_json=next_proposal(entry), version=version)


def may_ask_otherwise(step: Any) -> bool:
    """Whether its run's input has been corrected, so that its request may no longer be the same."""
    run = step.run
    stopped_at_it = run.state in ("failed", "blocked") and run.step_name == step.name
    if stopped_at_it and run.reason not in (Reason.CRASHED, Reason.EFFECT_SKIPPED):
        return False  # the request was written anew with that stop
    return bool(run.mendings.filter(at__gte=step.started_at).exclude(input_after_json="").exists())

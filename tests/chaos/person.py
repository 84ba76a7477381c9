"""The person on duty, who pauses, cancels and refunds orders, and later clears up."""

from collections import Counter
from contextlib import suppress

from ledger import amendments
from ledger.models import UNSETTLED, Entry
from runs.engine.errors import NotPossible
from runs.engine.ledger_runs import start_undo
from runs.models import Run
from runs.models.states import STOPPED
from runs.operations import control
from runs.status.loose_ends import loose_end_ids
from runs.status.run import run_statuses
from tests.chaos.providers import name_of
from tests.chaos.work import BOUND_TO_FAIL

BY = "chaos"


class Person:
    def __init__(self, chance, provider):
        self.chance, self.provider = chance, provider
        self.meddled, self.helped = Counter(), Counter()
        # Noted before asking, since an outage can hide a commit.
        self.cancelled, self.refunded = set(), set()

    def meddle(self, orders_started):
        """Keeps in step with the orders, as far as there are any to act on."""
        shares = {self.pauses: 30, self.cancels: 30, self.refunds: 50, self.resumes: 40}
        for act, orders_each in shares.items():
            for _ in range(min(orders_started // orders_each - self.meddled[act.__name__], 3)):
                with suppress(NotPossible, amendments.NotAmended):  # it has moved on meanwhile
                    self.meddled[act.__name__] += bool(act())

    def pauses(self):
        run = self._any(_orders("running"))
        return run and control.pause(run, BY)

    def resumes(self):
        run = self._any(_orders("paused"))
        return run and control.resume(run, BY)

    def cancels(self):
        run = self._any(_orders(self.chance.choice(["running"] * 4 + ["queued", *STOPPED])))
        return run and self._cancel(run)

    def refunds(self):
        runs = _orders(self.chance.choice(["cancelled", "cancelled", "succeeded"]))
        charges = Entry.objects.filter(action="payment", state="confirmed", steps__run__in=runs)
        if chosen := self._any(charges):
            entry = Entry.objects.get(pk=chosen)
            self.refunded.add(entry.subject)
            return start_undo(entry.pk, entry.version, BY, "The customer asked")

    def help_along(self):
        """Takes the way out that each stopped run's page offers. False if none is stopped."""
        runs = Run.objects.filter(state__in=STOPPED)
        stopped = run_statuses(runs.exclude(BOUND_TO_FAIL))
        made = self.provider.confirmations()
        for each in stopped:
            entry = each.preview and each.preview.obstacle
            if entry and entry.state in ("reversing", "reversed"):
                self._cancel(each.run.pk)
                self.helped["refunded orders cancelled"] += 1
                continue
            if entry and self._amend(entry, made):
                self.helped[f"{entry.action}s amended"] += 1
            with suppress(NotPossible):  # an amendment can resume it
                control.resume(each.run.pk, BY)
                self.helped[f"{each.run.state} runs resumed"] += 1
        return bool(stopped)

    def settle_loose_ends(self):
        made = self.provider.confirmations()
        for entry in Entry.objects.filter(pk__in=list(loose_end_ids()), state__in=UNSETTLED):
            self.helped["loose ends amended"] += self._amend(entry, made)

    def _amend(self, entry, made):
        """By the provider's record."""
        found = made.get(name_of(entry), "")
        kind, said = "happened" if found else "did-not-happen", {"by": BY, "reason": "The record"}
        with suppress(amendments.NotAmended):  # its twin's run got there first
            amendments.amend(
                entry.pk, entry.version, kind, confirmation_id=found, override=True, **said
            )
            return True
        return False

    def _cancel(self, run_id):
        self.cancelled.add(run_id)
        return control.cancel(run_id, BY)

    def _any(self, rows):
        latest = list(rows.order_by("-pk").values_list("pk", flat=True)[:200])
        return self.chance.choice(latest) if latest else None


def _orders(state):
    return Run.objects.filter(agent="fulfillment", state=state)

"""The person on duty, who pauses, mends, cancels and refunds orders, and later clears up."""

import time
from collections import Counter
from contextlib import contextmanager, suppress

from django.db import transaction
from django.db.models import Q

from ledger import amendments
from ledger.models import UNSETTLED, Entry
from runs.engine.errors import NotPossible
from runs.engine.ledger_runs import start_undo
from runs.models import Child, Run, Step
from runs.models.run import NEVER
from runs.models.states import DUE, MOVING, STOPPED
from runs.operations import control
from runs.operations.mend import mend
from runs.status.loose_ends import loose_end_ids
from runs.status.run import run_statuses
from tests.chaos import nights
from tests.chaos.providers import is_sold_out, name_of
from tests.chaos.work import BOUND_TO_FAIL, CHECKOUT, ranges_at_work, whole_runs

BY, LOOK_SECONDS, REFUSALS_EACH = "chaos", 0.1, 3


class Person:
    def __init__(self, chance, provider, thin):
        self.chance, self.provider, self.thin = chance, provider, thin
        self.last_errors = {}
        self.next_look, self.refused = 0, Counter()
        self.meddled, self.helped, self.found_stopped = Counter(), Counter(), Counter()
        # Noted before asking, since an outage can hide a commit.
        self.cancelled, self.refunded, self.corrected = set(), set(), set()
        self.told_cancelled = set()

    def meddle(self, orders_started):
        """Keeps in step with the orders, as far as there are any to act on."""
        if time.monotonic() < self.next_look:
            return
        others = {self.checkout_pauses: 20, self.checkout_resumes: 20, self.bill_resumes: 80}
        others |= {self.billing_resumes: 50, self.billing_pauses: 50, self.billing_cancels: 250}
        others |= {self.night_resumes: 100, self.night_pauses: 100, self.bill_redos: 80}
        shares = {self.pauses: 30, self.cancels: 30, self.refunds: 50, self.resumes: 40}
        shares |= {self.corrections: 40, self.order_redos: 100}
        shares |= {act: orders_each * self.thin for act, orders_each in others.items()}
        for act, orders_each in shares.items():
            share = orders_started // orders_each
            for _ in range(min(share - self.meddled[act.__name__], 3)):
                try:
                    if self.refused[act] >= share * REFUSALS_EACH or not act():
                        break
                except (NotPossible, amendments.NotAmended):  # it has moved on meanwhile
                    self.refused[act] += 1
                    break
                self.meddled[act.__name__] += 1
        self.next_look = time.monotonic() + LOOK_SECONDS * self.thin

    def pauses(self):
        run = self._any(_orders("running"))
        return run and control.pause(run, BY)

    def resumes(self):
        run = self._any(_orders("paused"))
        return run and control.resume(run, BY)

    def cancels(self):
        run = self._any(_orders(self.chance.choice(["running"] * 4 + ["queued", *STOPPED])))
        return run and self._cancel(run)

    def checkout_pauses(self):
        """Of one that waits, so that its Resume might cut a sleep or a timeout short."""
        run = self._any(_timed_checkouts())
        return run and control.pause(run, BY)

    def checkout_resumes(self):
        run = self._any(Run.objects.filter(agent=CHECKOUT, state="paused"))
        return run and control.resume(run, BY)

    def billing_pauses(self):
        run = self._any(_busy_billings())
        return run and control.pause(run, BY)

    def billing_resumes(self):
        run = self._any(Run.objects.filter(agent="billing", state="paused"))
        return run and control.resume(run, BY)

    def billing_cancels(self):
        run = self._any(_busy_billings())
        return run and self._cancel(run)

    def bill_resumes(self):
        run = self._any(Run.objects.filter(agent="bill", state="failed", paused_with_parent=None))
        return run and control.resume(run, BY)

    def night_pauses(self):
        at_work = ranges_at_work().values("range_of")
        run = self._any(Run.objects.filter(pk__in=at_work, pause_requested=False))
        return run and control.pause(run, BY)

    def night_resumes(self):
        run = self._any(whole_runs().filter(agent=nights.AGENT, state="paused"))
        return run and control.resume(run, BY)

    def corrections(self):
        """Of the address of an order that has no twin, and whose customer has not been told."""
        untold = _orders(*DUE, *STOPPED).exclude(steps__name__startswith="notification")
        with _stopped(self._any(untold.exclude(key__regex=r"(^0|[02468]0| again)$"))) as run:
            if not run or run.steps.filter(name__startswith="notification").exists():
                return None
            self.corrected.add(run.key)
            email = f"moved-{run.mendings.count()}-{run.key}@example.com"
            return mend(run.pk, BY, input={"email": email})

    def order_redos(self):
        """From any step. Most are refused, since a payment stands or may."""
        return self._redo(Step.objects.filter(run__in=_orders(*DUE, *STOPPED)))

    def bill_redos(self):
        bills = Run.objects.filter(agent="bill", state__in=DUE)
        return self._redo(Step.objects.filter(run__in=bills.filter(steps__name="tax")))

    def _redo(self, steps):
        step = Step.objects.filter(pk=self._any(steps)).first()
        with _stopped(step and step.run_id) as run:
            if not (run and run.steps.filter(pk=step.pk).exists()):
                return None
            try:
                return mend(run.pk, BY, from_step=step.name)
            except NotPossible:
                self.meddled["redos that were refused"] += 1
                raise

    def refunds(self):
        runs = _orders(self.chance.choice(["cancelled", "cancelled", "succeeded"]))
        runs = _latest(runs)
        charges = Entry.objects.filter(action="payment", state="confirmed", steps__run__in=runs)
        if chosen := self._any(charges):
            entry = Entry.objects.get(pk=chosen)
            self.refunded.add(entry.subject)
            return start_undo(entry.pk, entry.version, BY, "The customer asked")

    def help_along(self):
        """Takes the way out that each stopped run's page offers. False if none is stopped."""
        # A child that was paused with its parent is left to that parent's Resume, if one can come.
        its_own = Q(paused_with_parent=None) | Q(parents__step__run__state="succeeded")
        runs = whole_runs().filter(its_own, state__in=STOPPED)
        stopped = run_statuses(runs.exclude(BOUND_TO_FAIL))
        made = self.provider.confirmations()
        for each in stopped:
            self.found_stopped[each.run.agent, each.run.reason] += 1
            self.last_errors[each.run.agent, each.run.reason] = each.run.error
            entry = each.preview and each.preview.obstacle
            if entry and entry.state in ("reversing", "reversed"):
                self._cancel(each.run.pk)
                self.helped["refunded orders cancelled"] += 1
                continue
            if entry and self._amend(entry, made):
                # With no lookup, a refusal whose answer was lost is in doubt.
                refused = entry.action == "reservation" and is_sold_out(entry.subject)
                self.helped[f"{'refusal' if refused else entry.action}s amended"] += 1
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
        run = control.cancel(run_id, BY)
        self.told_cancelled.add(run_id)
        return run

    def _any(self, rows):
        latest = _latest(rows)
        return self.chance.choice(latest) if latest else None


def _latest(rows):
    return list(rows.order_by("-pk").values_list("pk", flat=True)[:200])


@contextmanager
def _stopped(run_id):
    """Gives the run, paused if it had not stopped. A refusal takes that pause back."""
    with transaction.atomic():
        run = run_id and control.locked(run_id)
        if run and run.state in DUE:
            run = control.pause(run_id, BY)
        yield run if run and run.state in STOPPED else None


def _timed_checkouts():
    return Run.objects.filter(agent=CHECKOUT, state="waiting", due_at__lt=NEVER)


def _busy_billings():
    """Those that have a child in hand."""
    in_hand = Child.objects.filter(run__state="running").values("step__run")
    return Run.objects.filter(pk__in=in_hand, state__in=MOVING)


def _orders(*states):
    return Run.objects.filter(agent="fulfillment", state__in=states)

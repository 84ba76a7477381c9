"""An admin who reads the provider's record and the forms, and says only what the record bears out.

The one slip is a mistyped ID, which is put right before anything else is recorded.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction

from ledger import amendments
from ledger.amendments import Earlier, Kind
from ledger.base.money import Money
from ledger.models import DID_NOT_HAPPEN, UNSETTLED, Entry, State
from ledger.pages.consequences import consequence, consequence_for
from runs.engine import ledger_runs
from runs.engine.errors import InvalidInput, NotPossible
from runs.engine.receipts import LET_GO
from runs.models.states import MOVING
from runs.operations import control
from runs.operations.mend import mend
from tests.ledger.world import PRICES, terms

SIGNED = {"by": "admin", "reason": "read the provider's record"}
OF_THE_ENTRY = {
    *("happened", "didn't happen", "reversed in doubt", "again in doubt", "paid by hand"),
    *("undo", "reversed", "bounced", "again", "accept", "keep", "call off", "not undone"),
    *("mistype", "correct", "choose an earlier one"),
}
OF_AN_UNDO = {"happened", "didn't happen", "again in doubt", "mistype", "correct"}
OF_AN_EARLIER_ONE = {
    "happened",
    "didn't happen",
    "undo",
    "reversed",
    "bounced",
    "keep",
    "not undone",
}
EVERY_WORD = {
    *OF_THE_ENTRY,
    *(f"undo: {name}" for name in OF_AN_UNDO),
    *(f"earlier: {name}" for name in OF_AN_EARLIER_ONE),
}


class ChargeSetAside(AssertionError):
    pass


@dataclass
class Word:
    """Something that an admin can say now."""

    name: str
    entry: Entry
    kind: str
    confirmation_id: str = ""
    # What is done at the provider to make it true. It may return the ID to give.
    first: Callable[[], str | None] = lambda: None
    earlier: Earlier | None = None


class Admin:
    def __init__(self, world):
        self.world, self.gateway = world, world.gateway
        self.said = Counter()
        self.given = set()  # every ID that was typed
        self.typos = {}  # the true ID of each mistyped one
        self.left_standing = set()  # the charges that are said to have been dealt with
        self.chosen = set()  # the charges that are said to be the order's, though no run made them
        # For a run: each form's amounts and charge, and how many requests had been sent by then.
        self.promised = defaultdict(list)
        # For a run: each price that was corrected, and how many requests had been sent by then.
        self.replaced = defaultdict(list)

    def true_id(self, confirmation_id):
        return self.typos.get(confirmation_id, confirmation_id)

    def mistyped(self):
        return self.world.entries().filter(confirmation_id__in=list(self.typos)).first()

    def words(self):
        """All that is both on offer and true."""
        self.gateway.catch_up()
        found, mistyped = [], self.mistyped()
        for entry in self.world.entries():
            offered = amendments.available(entry)
            words = [
                *(self._of_an_undo if entry.undoes_id else self._of_the_payment)(entry),
                *(self._of_earlier_ones(entry) if offered else ()),
            ]
            offered += [Kind.UNDO] * amendments.can_undo(entry)
            found += [word for word in words if word.earlier or word.kind in offered]
        if mistyped:
            harmless = ("correct", "undo: correct", "undo", "call off", "undo: didn't happen")
            return [word for word in found if word.name in harmless]
        return found

    def say(self, word):
        entry, earlier, kind = word.entry, word.earlier, word.kind
        self.said[word.name] += 1
        if kind == Kind.UNDO:
            self._undo(word)
            return
        form = consequence_for(earlier, kind) if earlier else consequence(entry, kind)
        given = word.first() or word.confirmation_id
        if earlier:
            amendments.amend_earlier(
                entry.pk, entry.version, kind, earlier.reference, confirmation_id=given, **SIGNED
            )
        else:
            amendments.amend(
                entry.pk, entry.version, kind, confirmation_id=given, override=True, **SIGNED
            )
        self.given |= {given} - {""}
        if word.name == "paid by hand":  # the ledger may have given it a key of its own
            self.gateway.named(given).key = self.world.payment().key
        if earlier and entry.undoes_id and kind == Kind.HAPPENED:
            self._expect_no_other_refund(self.gateway.named(given))
        if kind == Kind.KEEP:
            self.left_standing |= set(re.findall(r"id-\d+", form))
            if not (earlier or entry.undoes_id or entry.contradicted or entry.left_standing):
                self.left_standing.add(entry.confirmation_id)
        elif kind in amendments.LEAD_TO_A_SEND and not earlier:
            named = re.search(r"will be (?:charged|refunded) (.*?)(?: again|\. )", form)[1]
            for run in self._users(entry) if not named.startswith("whatever") else ():
                self._promise(run, named.split(" or "), None)

    def mend(self, run, price=None, *, redoes=False):
        """Tries it whatever stands, since the product must be the one to refuse."""
        step = f"payment:{self.world.order}"
        asked = {"from_step": step if redoes else None, "input": price and terms(price)}
        try:
            with transaction.atomic():  # a refusal takes the pause back
                if run.is_moving:
                    control.pause(run.pk, "admin")
                mend(run.pk, "admin", **asked)
        except (NotPossible, InvalidInput):
            return False
        if price:
            self.replaced[run.pk].append((Money.of(**run.input), len(self.world.sent)))
            self.promised.pop(run.pk, None)
        if not run.steps.filter(name=step).exists():
            self.world.forget_its_branch(run)
            if run.pk in map(self.world.made_by.get, self.gateway.standing()):
                raise ChargeSetAside(f"A charge of {run} stands: {self.gateway.record}")
        return True

    def cancel(self, run):
        """What was said of a charge before a cancel says nothing of this one."""
        if entry := self.world.entries().filter(steps__run=run).first():
            self.left_standing.discard(self.true_id(entry.confirmation_id))
        control.cancel(run.pk, "operator")

    def _users(self, entry):
        return self.world.unfinished().filter(pk__in=entry.steps.exclude(LET_GO).values("run"))

    def _undo(self, word):
        for run in self._users(word.entry).filter(state__in=MOVING):
            self.cancel(run)
        entry, earlier = self.world.payment(), word.earlier
        form = consequence_for(earlier, word.kind) if earlier else consequence(entry, word.kind)
        amount, charge = re.search(r"return (\S+) to.* undoes .*?(\S+)\.$", form).groups()
        assert charge == (earlier.movement if earlier else entry).confirmation_id
        movement_id = earlier and earlier.movement.pk
        run = ledger_runs.start_undo(entry.pk, entry.version, **SIGNED, movement_id=movement_id)
        self.left_standing.discard(charge)
        self._promise(run, [amount], charge)

    def _promise(self, run, amounts, charge):
        self.promised[run.pk].append((amounts, charge, len(self.world.sent)))

    def _of_doubt(self, entry):
        word = partial(Word, entry=entry)
        if done := self.gateway.find(entry.key):
            yield word("happened", kind=Kind.HAPPENED, confirmation_id=done.id)
            yield word("mistype", kind=Kind.HAPPENED, first=partial(self._mistype, done.id))
        elif not self._on_its_way(entry.key):
            yield word("didn't happen", kind=Kind.DID_NOT_HAPPEN)
        yield word("again in doubt", kind=Kind.AGAIN, first=partial(self._excuse, entry.key))

    def _of_its_id(self, entry):
        if true_id := self.typos.get(entry.confirmation_id):
            yield Word("correct", entry, Kind.HAPPENED, true_id)
        else:
            slip = partial(self._mistype, entry.confirmation_id)
            yield Word("mistype", entry, Kind.HAPPENED, first=slip)

    def _of_an_undo(self, entry):
        words = [Word("keep", entry, Kind.KEEP)]
        if entry.state in UNSETTLED:
            words += self._of_doubt(entry)
        elif entry.state == State.CONFIRMED:
            words += self._of_its_id(entry)
        for word in words:
            word.name = f"undo: {word.name}"
        return words

    def _of_the_payment(self, entry):
        gateway, state = self.gateway, entry.state
        charge = gateway.named(self.true_id(entry.confirmation_id)) or gateway.find(entry.key)
        yield Word("keep", entry, Kind.KEEP)
        yield Word("accept", entry, Kind.ACCEPT)
        yield Word("undo", entry, Kind.UNDO)
        if charge and charge.id in gateway.standing():
            name = "reversed in doubt" if state in UNSETTLED else "reversed"
            yield Word(name, entry, Kind.REVERSED, first=partial(self._refund_by_hand, charge))
        if state in UNSETTLED:
            yield from self._of_doubt(entry)
        elif state in DID_NOT_HAPPEN:
            if entry.key not in gateway.declined:
                yield Word("paid by hand", entry, Kind.HAPPENED, first=partial(self._pay, entry))
        elif state == State.REVERSING:
            yield Word("call off", entry, Kind.HAPPENED)
        else:
            yield Word("again", entry, Kind.AGAIN, first=partial(self._excuse, charge.key))
        if state == State.CONFIRMED:
            if charge.key == entry.key or not entry.left_in_doubt:  # or a new ID is refused
                yield from self._of_its_id(entry)
            if self._may_bounce(charge):
                bounce = partial(gateway.bounce, charge)
                yield Word("bounced", entry, Kind.DID_NOT_HAPPEN, first=bounce)
        if state == State.REVERSED and self._all_is_heard():
            bounce = partial(gateway.bounce, *gateway.refunds_of(charge.id))
            yield Word("not undone", entry, Kind.HAPPENED, charge.id, bounce)
        # In place of a payment by hand, another ID would say that there had been none.
        by_hand = charge and charge.id in self.chosen and charge.key == entry.key
        if state not in (State.REVERSING, State.REVERSED) and not by_hand:
            for earlier in amendments.earlier_ones(entry):
                if Kind.REVERSED in earlier.kinds:
                    chosen = gateway.named(earlier.movement.confirmation_id)
                    choose = partial(self._choose, chosen, charge.key if charge else entry.key)
                    yield Word("choose an earlier one", entry, Kind.HAPPENED, first=choose)

    def _of_earlier_ones(self, entry):
        for earlier in amendments.earlier_ones(entry):
            for name, kind, first in self._truths_of(earlier):
                if kind in earlier.kinds:
                    yield Word(f"earlier: {name}", entry, kind, first=first, earlier=earlier)

    def _truths_of(self, earlier):
        gateway, movement = self.gateway, earlier.movement
        if not movement:
            if done := gateway.find(earlier.key):
                yield "happened", Kind.HAPPENED, lambda: done.id
            elif not self._on_its_way(earlier.key):
                yield "didn't happen", Kind.DID_NOT_HAPPEN, str
        elif earlier.is_undo:
            by_hand = (
                refund
                for refund in gateway.refunds_of(movement.reverses.confirmation_id)
                if refund.key.startswith("by hand")
            )
            refund = gateway.named(movement.confirmation_id) or next(by_hand, None)
            if refund and self._all_is_heard():
                yield "not undone", Kind.DID_NOT_HAPPEN, partial(gateway.bounce, refund)
        elif charge := gateway.named(movement.confirmation_id):
            yield "undo", Kind.UNDO, str
            yield "keep", Kind.KEEP, str
            if charge.id in gateway.standing():
                yield "reversed", Kind.REVERSED, partial(self._refund_by_hand, charge)
            if self._may_bounce(charge):
                yield "bounced", Kind.DID_NOT_HAPPEN, partial(gateway.bounce, charge)

    def _on_its_way(self, key):
        """To say that it didn't happen would then be an override beyond the promise."""
        return any(worker.key_in_flight == key for worker in self.world.frozen)

    def _all_is_heard(self):
        return not any(worker.key_in_flight or worker.heard for worker in self.world.frozen)

    def _may_bounce(self, charge):
        return charge.id in self.gateway.standing() and self._all_is_heard()

    def _mistype(self, true_id):
        self.typos[typo := f"typo-{len(self.typos)}-of-{true_id[3:]}"] = true_id
        return typo

    def _excuse(self, key):
        if self.gateway.find(key) or self._on_its_way(key):
            self.gateway.excused.add(key)

    def _refund_by_hand(self, charge):
        self.left_standing.discard(charge.id)
        self.gateway.refund_by_hand(charge)

    def _pay(self, entry):
        """The customer pays what the form names, which must be what the entry's page shows."""
        named = re.search(r"payment of (\S+)", consequence(entry, Kind.HAPPENED))[1]
        money = next(each for each in PRICES if str(each) == named)
        assert money == entry.shown_money or entry.key_first_sent_at
        self.chosen.add(charge_id := self.gateway.perform(entry.key, money))
        return charge_id

    def _expect_no_other_refund(self, refund):
        """Once the ledger knows of it, only one that was already under way is excused."""
        if self.gateway.refunds_of(refund.refund_of) == [refund] and not self.world.frozen:
            self.gateway.excused.discard(refund.key)

    def _choose(self, charge, in_place_of):
        self._excuse(in_place_of)
        self.gateway.excused.discard(charge.key)
        self.left_standing.discard(charge.id)
        self.chosen.add(charge.id)
        return charge.id

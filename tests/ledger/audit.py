"""What must hold after every step, judged by the provider's own record."""

import re
from collections import Counter
from functools import cache
from itertools import combinations

from django.db.models import Q

from ledger import amendments, statement
from ledger.base import clock
from ledger.base.money import Money
from ledger.models import UNSETTLED, Entry, Movement
from ledger.pages.filters import entries_named
from ledger.protocol import being_sent
from runs.engine.ledger_runs import UNDO
from runs.engine.receipts import LET_GO
from runs.models import Run, Step
from runs.models.states import MOVING
from runs.status.attention import Attention


class DoesNotAddUp(AssertionError):
    pass


class IdLost(AssertionError):
    pass


class NotOnHome(AssertionError):
    pass


class OtherAmountSent(AssertionError):
    pass


class BranchChanged(AssertionError):
    pass


class RefundedUnderAnother(AssertionError):
    pass


def audit(world, admin):
    world.gateway.check()
    entries = list(world.entries().select_related("undoes_movement"))
    the_movements_add_up(world, admin, entries)
    every_id_is_found(world, admin, entries)
    what_may_be_owed_is_on_home(world, admin, entries)
    what_was_named_was_sent(world, admin)
    each_run_keeps_its_branch(world, admin)
    no_run_refunds_what_another_has_used(world, admin)


def the_movements_add_up(world, admin, entries):
    """For each currency, but for what is shown as in doubt."""
    movements = Movement.objects.filter(subject=world.order)
    summary = statement.summarise(movements, world.entries())
    unexplained = _sums(
        [(-1 if done.refund_of else 1, done.money) for done in world.gateway.record]
        + [(-1, total.money) for total in summary.totals]
    )
    doubts = []
    for entry in entries:
        sign = -1 if entry.undoes_id else 1
        shown = {entry.key: entry.money} if entry.state in UNSETTLED else {}
        if entry.left_in_doubt:
            shown |= {each.key: each.money for each in amendments.earlier_ones(entry) if each.key}
        assert summary.in_doubt or not shown, "The statement doesn't say what it leaves out"
        doubts += [(sign, money) for key, money in shown.items() if world.gateway.find(key)]
        # Nobody but the admin can tell a mistyped ID from a second effect, so both are counted.
        if entry.contradicted and entry.confirmation_id in admin.typos:
            doubts.append((-sign, entry.money))
    possible = (
        _sums(some) for size in range(len(doubts) + 1) for some in combinations(doubts, size)
    )
    if summary.unknown or unexplained not in possible:
        rows = list(movements.order_by("pk").values_list("kind", "confirmation_id", "amount"))
        raise DoesNotAddUp(f"Out by {unexplained}: {rows}, against {world.gateway.record}")


def _sums(signed):
    sums = Counter()
    for sign, money in signed:
        sums[money.currency] += sign * money.amount
    return {currency: amount for currency, amount in sums.items() if amount}


def every_id_is_found(world, admin, entries):
    for confirmation_id in world.confirmed_ids() | admin.given:
        found = Entry.objects.filter(entries_named(confirmation_id)).values_list("pk", flat=True)
        if entries[0].pk not in found:
            raise IdLost(f"A search doesn't find {confirmation_id}")


def what_may_be_owed_is_on_home(world, admin, entries):
    """A charge that stands has paid for an order, was dealt with, is in hand, or is on home."""
    gateway, attention = world.gateway, Attention(clock.now())
    ends = cache(lambda: attention.loose_ends(99, subject=world.order))
    for charge in map(gateway.named, set(gateway.standing()) - admin.left_standing):
        payment = entries[0]
        if charge.id == admin.true_id(payment.confirmation_id) or charge.key == payment.key:
            seen = _is_in_hand(payment, attention) or _has_paid(charge, admin)
            seen = seen or any(end.itself for end in ends())
        else:  # no run will come back to it, so home must name it
            said = " ".join(end.sentence for end in ends() if end.entry == payment)
            seen = charge.id in re.findall(r"id-\d+", said) or f"of {charge.money} may" in said
        if not seen:
            raise NotOnHome(f"{charge} stands, and home says {[end.sentence for end in ends()]}")


def _is_in_hand(payment, attention):
    """Being sent; or a run that has to do with it is moving, or is on home as stopped."""
    steps = Step.objects.filter(Q(entry=payment) | Q(entry__undoes=payment)).exclude(LET_GO)
    its_runs = Q(pk__in=steps.values("run")) | Q(for_entry=payment, agent=UNDO)
    return (
        being_sent(payment, attention.now)
        or attention.stopped_runs.filter(its_runs).exists()
        or Run.objects.filter(its_runs, state__in=MOVING).exists()
    )


def _has_paid(charge, admin):
    succeeded = Run.objects.filter(state="succeeded", for_entry=None)
    used = {admin.true_id(run.result) for run in succeeded} - {None}
    return charge.id in used or (charge.id in admin.chosen and used)


def what_was_named_was_sent(world, admin):
    asked = {run.pk: Money.of(**run.input) for run in Run.objects.filter(for_entry=None)}
    for number, (run_id, money, refund_of) in enumerate(world.sent):
        if refund_of and run_id in asked:  # its own undo, of a charge that it may have taken
            charge = world.gateway.named(admin.true_id(refund_of))
            if charge and money != charge.money:
                raise OtherAmountSent(f"{money} was refunded of {charge}")
            continue
        earlier = (price for price, until in admin.replaced[run_id] if number < until)
        if money != (wanted := next(earlier, asked.get(run_id, money))):
            raise OtherAmountSent(f"A run asked for {wanted}, and {money} was sent")
        for amounts, charge, since in admin.promised[run_id]:
            if number >= since and (str(money) not in amounts or charge not in (None, refund_of)):
                raise OtherAmountSent(f"A form named {amounts} {charge}; sent {money} {refund_of}")


def each_run_keeps_its_branch(world, admin):
    """After a refusal it sends nothing, and `already` never changes."""
    first = {}
    for run_id, receipt, since in world.receipts:
        before = first.setdefault(run_id, receipt)
        if before.refused and before != receipt:
            raise BranchChanged(f"A run was told {before}, and then {receipt}")
        if receipt.refused:
            first[run_id] = receipt
            if any(sender == run_id for sender, _, _ in world.sent[since:]):
                raise BranchChanged(f"A run sent something after {receipt}")
        elif before.already != receipt.already:
            raise BranchChanged(f"A run was told {before}, and then {receipt}")


def no_run_refunds_what_another_has_used(world, admin):
    """But for an undo that an admin began, which a run may finish."""
    used = {run.result for run in Run.objects.filter(state="succeeded", for_entry=None)}
    by_admins = {run.input["entry_id"] for run in Run.objects.filter(agent=UNDO)}
    for undo in world.entries().filter(undoes__isnull=False).exclude(pk__in=by_admins):
        charge = undo.undoes_movement.confirmation_id
        if charge in used and not undo.called_off:
            raise RefundedUnderAnother(f"A run undid {charge}, which had paid for an order")

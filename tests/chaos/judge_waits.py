"""Judges checkouts and billing by the provider, the shop's tables and what senders were told."""

from bisect import bisect_left
from collections import Counter, defaultdict
from math import inf

from runs.models import Event, Run
from runs.models.states import ENDS, FINAL, TROUBLED
from tests.chaos import billing, work
from tests.chaos.providers import FIRST_CHECKOUT, REFUND, is_sold_out
from tests.support.shop import NEWS, Line, Order

EFFECTS = {"declined": [], "sold": ["payment", "reservation"], "refunded": ["payment", REFUND]}
# A call that is held up after it has left arrives with later ones, and the faults hold some up.
WINDOW_SECONDS, LATE_CALLS = 3, 2


def checkouts(provider, orders, outside):
    for title, name in sorted(outside.overslept):
        yield f"{title} was left waiting at {name!r}, past its condition."
    for title in sorted(outside.unlisted - {title for title, _ in outside.overslept}):
        yield f"{title} waited for an answer, and its question was missing from home."
    runs = Run.objects.filter(agent=work.CHECKOUT)
    planned = range(len(range(0, orders, work.ORDERS_A_CHECKOUT)))
    for number in set(planned) - {int(run.key) - FIRST_CHECKOUT for run in runs}:
        yield f"Checkout {number} is missing."
    rows, done = Order.objects.in_bulk(), defaultdict(list)
    for each in provider.effects:
        done[each["subject"]].append(each["action"])
    for run in runs.filter(state="succeeded"):
        steps = {step.name: step for step in run.steps.select_related("wait")}
        counted, row = outside.answered[run.key], rows.get(run.key)
        by, approved = counted[0] if counted else (None, False)
        if len(counted) > 1 or run.result["by"] != by:
            yield f"{run} went by {run.result['by']}, and these were told they counted: {counted}."
        if not counted and _took(steps["approve"]) < work.PATIENCE_SECONDS:
            yield f"{run} gave up on its answer early."
        state = ("refunded" if is_sold_out(run.key) else "sold") if approved else "declined"
        if done[run.key] != EFFECTS[state]:
            yield f"{run} should be {state}, and the provider did {done[run.key]}."
        if not row or (row.state, row.marks, run.result["state"]) != (state, 1, state):
            yield f"{run} should be {state} once, and its row is {row and (row.state, row.marks)}."
        elif state == "sold" and row.marked_at < _rested_at(steps):
            yield f"{run} woke early."
        yield from _signals(run, steps, outside.signalled[run.key])


def _signals(run, steps, taken):
    stored, news = list(run.signals.order_by("pk")), run.result["news"]
    keys, read = [each.key for each in stored], [value for value in news if value]
    were_new = Counter(key for key, is_new in taken if is_new)
    if sorted(keys) != sorted({key for key, _ in taken}) or max(were_new.values(), default=0) > 1:
        yield f"{run} has the signals {keys}, and their sender was told {taken}."
    if read != keys[: len(read)] or read != [each.key for each in stored if each.read_at]:
        yield f"{run} read {news} of the signals {keys}."
    for number, value in enumerate(news):
        step, next_one = steps[NEWS[number]], stored[sum(map(bool, news[:number])) :][:1]
        if not value and next_one and next_one[0].sent_at < step.finished_at:
            yield f"{run} timed out at {step}, though a signal had come."
        if not value and _took(step) < work.PATIENCE_SECONDS:
            yield f"{run} gave up early at {step}."


def _rested_at(steps):
    return steps[NEWS[-1]].finished_at.timestamp() + work.REST_SECONDS


def _took(step):
    return (step.finished_at - step.wait.since).total_seconds()


def families(provider, orders):
    parents, made, diary = Run.objects.filter(agent="billing"), provider.confirmations(), _diary()
    if parents.count() != len(range(0, orders, work.ORDERS_A_BILLING)):
        yield "A billing is missing."
    children, by_customer = defaultdict(list), defaultdict(list)
    for child in Run.objects.filter(agent="bill").order_by("key"):
        children[child.key.rpartition("-")[0]].append(child)
        by_customer[child.input["customer"]].append(child)
        written = [line.what for line in diary[child.pk] if not line.what.startswith("end")]
        if written != ["opened", "closed"][: 2 if child.state == "succeeded" else len(written)]:
            yield f"{child} wrote {written}."
        if child.state == "succeeded" and child.result != made.get(("invoice", child.key)):
            yield f"{child} ended with {child.result}."
    for customer, bills in by_customer.items():
        if _most_at_once(bills, diary) > 1:
            yield f"Two bills of {customer} were under way at once."
    for parent in parents:
        yield from _family(parent, children[parent.key], diary)


def _family(parent, children, diary):
    keys, cancelled = [child.key for child in children], parent.state == "cancelled"
    if keys != [f"{parent.key}-{n}" for n in range(billing.CHILDREN)] and (keys or not cancelled):
        yield f"{parent} has the children {keys}."
    for child in children:
        if child.state == "cancelled" and not cancelled:
            yield f"{child} is cancelled, and its parent is not."
    never_stopped = [child for child in children if not _stops(child)]  # the others need no place
    if (most := _most_at_once(never_stopped, diary)) > billing.CONCURRENCY:
        yield f"{parent} had {most} children under way."
    if parent.state != "succeeded":
        return
    closed = [line.at for line in diary[parent.pk] if line.what == "closed"]
    if len(closed) != 1 or [key for key, *_ in parent.result] != keys:
        yield f"{parent} closed {len(closed)} times, with {parent.result}."
        return
    for child, (_, state, result) in zip(children, parent.result, strict=True):
        if state in TROUBLED and not parent.input["patient"]:
            ended = _stops(child)[:1]
        else:
            ended = [child.changed_at.timestamp()] * (
                [state, result] == ["succeeded", child.result]
            )
        if not ended or ended[0] > closed[0]:
            yield f"{parent} took {child} for {state} before it was."


def _most_at_once(bills, diary):
    """A bill is under way from its first line to its last, or until it fails or is cancelled."""
    changes = []
    for bill in bills:
        at = {line.what: line.at for line in diary[bill.pk]}
        if opened := at.get("opened"):
            stops = [stop for stop in _stops(bill) if stop > opened]
            changes += [(opened, 1), (min([at.get("closed", inf), *stops]), -1)]
    most = now = 0
    for _, change in sorted(changes):
        most = max(most, now := now + change)
    return most


def _stops(run):
    events = run.events.filter(kind__in=ENDS).order_by("pk")
    return [at.timestamp() for at in events.values_list("at", flat=True)]


def handlers():
    diary, troubles = _diary(), defaultdict(list)
    for event in Event.objects.filter(kind__in=TROUBLED).order_by("pk"):
        troubles[event.run_id].append(event.kind)
    for run in Run.objects.filter(agent__in=[work.CHECKOUT, "billing", "bill"]):
        states = troubles[run.pk] + [run.state] * (run.state in FINAL)
        ends = [f"end {number}: {state}" for number, state in enumerate(states, 1)]
        handled = [line.what for line in diary[run.pk] if line.what.startswith("end")]
        if sorted(handled) != sorted(ends):
            yield f"{run} had {ends}, and its handlers wrote {handled}."


def _diary():
    lines = defaultdict(list)
    for line in Line.objects.order_by("pk"):
        lines[Run._meta.pk.to_python(line.about)].append(line)
    return lines


def limit(provider):
    if (most := busiest(provider)) > billing.CALLS_A_SECOND * WINDOW_SECONDS + LATE_CALLS:
        yield f"The provider had {most} limited calls within {WINDOW_SECONDS} s."


def busiest(provider):
    times = sorted(at for name in billing.LIMITED for at in provider.arrivals[name])
    counts = (bisect_left(times, at + WINDOW_SECONDS) - first for first, at in enumerate(times))
    return max(counts, default=0)


def summary(provider):
    """Shows that each race went both ways."""
    counts = Counter()
    for run in Run.objects.filter(agent=work.CHECKOUT, state="succeeded"):
        counts[run.result["state"]] += 1
        if run.input["answer_within"]:
            counts["answers won" if run.result["by"] else "answers lost"] += 1
        for value in run.result["news"] if run.input["news_within"] else ():
            counts["signals won" if value else "signals lost"] += 1
    return (
        f"Checkouts: {counts['sold']} sold, {counts['refunded']} refunded and "
        f"{counts['declined']} declined. Against a timeout, {counts['answers won']} answers won "
        f"and {counts['answers lost']} lost; {counts['signals won']} signals won and "
        f"{counts['signals lost']} lost.\nThe most limited calls in {WINDOW_SECONDS} s: "
        f"{busiest(provider)}, at {billing.CALLS_A_SECOND} a second."
    )

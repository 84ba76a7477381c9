"""A ledger entry as it concerns one run, since several runs may use it one after another."""

from collections.abc import Iterator
from copy import copy
from operator import attrgetter

from django.db.models import QuerySet, prefetch_related_objects

from ledger.base.money import Money
from ledger.book import Book
from ledger.models import DID_NOT_HAPPEN, Entry, Movement, Send, State
from ledger.proposals import may_ask_otherwise
from runs.engine.receipts import GIVEN_UP, REFUSED, Saved
from runs.models import Run, Step

AT_A_TIME = 500


def asks_for_another(step: Step) -> bool:
    """Whether the step's request is not one that its entry satisfies."""
    return bool(step.entry and step.request_json and not step.entry.satisfies(step.request_json))


def money_asked(step: Step) -> Money | None:
    """What the step would send. It may not be known after a correction, or if 0.1.0 wrote it."""
    entry = step.entry
    if entry and not entry.undoes_id and may_ask_otherwise(step):
        return None
    if entry and (step.request_json or entry.undoes_id):
        return entry.money_in(step.request_json or "")
    last = entry.sends.order_by("pk").last() if entry else None
    return entry.money if entry and last and last.is_from(step.run_id) else None


def as_used_by(run: Run, step: Step) -> Entry:
    """A copy to show, never to save. Another run's amount or ID must not pass for this one's."""
    assert step.entry
    entry = copy(step.entry)
    differs = asks_for_another(step)
    entry.proposed_json = (step.request_json or "") if differs and not run.is_final else ""
    took_it = (
        step.saved
        and step.finished_at
        and entry.confirmed_at
        and step.finished_at >= entry.confirmed_at
    )
    reads_it = not run.is_final and (not differs or entry.state in DID_NOT_HAPPEN)
    let_go = step.state in (REFUSED, GIVEN_UP)
    if entry.undoes_id or (not let_go and (took_it or reads_it)):
        return entry
    every = sorted(entry.sends.all(), key=attrgetter("pk"))
    sends = [each for each in every if each.is_from(run.pk)]
    keys, book = {each.key for each in sends}, book_of(entry)
    # A key that got through only in another run's send is that run's.
    keys -= _got_through(every) - _got_through(sends)
    taken = _taken(step, book)
    own = [each for each in book.effects if each == taken or each.key in keys]
    effect = next(filter(book.counts, own[::-1]), None)
    if effect and effect != book.current:
        entry.state = State.CONFIRMED if book.stands(effect) else State.REVERSED
        entry.confirmation_id, entry.confirmed_at = effect.confirmation_id, effect.at
        entry.request_json, entry.accepted_json = effect.request_json or "{}", ""
    elif not effect and entry.key not in keys | {each.key for each in own}:
        doubted = keys & set(entry.left_in_doubt.split())
        refused = step.state == REFUSED or (sends and sends[-1].outcome == State.REFUSED)
        entry.state = State.UNKNOWN if doubted else State.REFUSED if refused else State.UNSENT
        entry.confirmation_id, entry.confirmed_at = "", None
        sent = _request_of(entry, sends[-1].key, every) if sends else ""
        entry.request_json, entry.accepted_json = step.request_json or sent or "{}", ""
    return entry


def with_their_histories(steps: QuerySet[Step]) -> Iterator[Step]:
    """The effects among them, with all that `as_used_by` reads fetched for many at a time."""
    effects = list(steps.exclude(entry=None).select_related("entry"))
    for first in range(0, len(effects), AT_A_TIME):
        some = effects[first : first + AT_A_TIME]
        prefetch_related_objects(some, "checkpoints", "entry__sends", "entry__movements")
        yield from some


def book_of(entry: Entry) -> Book:
    return Book(entry, sorted(entry.movements.all(), key=attrgetter("pk")))


def _request_of(entry: Entry, key: str, sends: list[Send]) -> str:
    """`Entry.request_under`, from the sends that are in hand."""
    if key == entry.key:
        return entry.request_under(key)
    return next(each.request_json for each in sends if each.key == key) or ""


def _got_through(sends: list[Send]) -> set[str]:
    """The keys under which something may have happened."""
    return {each.key for each in sends if each.outcome not in DID_NOT_HAPPEN}


def _taken(step: Step, book: Book) -> Movement | None:
    every = step.checkpoints.all() if step.saved else ()
    last = next((each for each in every if each.number == step.saved), None)
    saved = Saved.read(last.value_json if last else None)
    if given_up := book.by_id(saved.movement_id):
        return book.as_corrected(given_up)
    return book.named(saved.confirmation_id) if saved.confirmation_id else None

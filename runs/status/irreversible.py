"""What a run has done that can't be taken back, and so stands in the way of mending it."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from ledger.book import Book
from ledger.models import MAY_STAND, UNSETTLED, Entry
from ledger.models import State as EntryState
from runs.engine.receipts import GIVEN_UP, UNDO_OF
from runs.models import Question, Run, ShardOutput, Step
from runs.status.entries import as_used_by

_START_ANEW = "cancel this run and start another"


@dataclass(frozen=True)
class Obstacle:
    step: Step
    what: str
    way_out: str
    # Set if the way out is on its page.
    entry: Entry | None = None

    def __str__(self) -> str:
        return f"{self.what} {self.way_out}"


def against_a_correction(run: Run) -> Iterator[Obstacle]:
    """The ledger compares an effect's request with the one that it has. Nothing compares these."""
    kinds = (Step.Kind.TRANSACTION, Step.Kind.CHILDREN, Step.Kind.SHARDS)
    for step in run.steps.filter(kind__in=kinds).order_by("pk"):
        if done := _made_from_the_input(step):
            what = f"The step {step.name!r} {done}, from the input as it is."
            yield Obstacle(step, what, f"Resume it as it is, or {_START_ANEW}.")


def against_a_redo(run: Run, steps: QuerySet[Step]) -> Iterator[Obstacle]:
    """The latest first, since a redo from any step after that one is possible."""
    later = "Redo from a later step"
    for step in steps.exclude(kind=Step.Kind.STEP).select_related("entry").order_by("-pk"):
        if done := _made_from_the_input(step) or _taken_in(run, step):
            yield Obstacle(step, f"The step {step.name!r} {done}.", f"{later}, or {_START_ANEW}.")
        elif entry := standing_effect(run, step):
            settle = entry.state in UNSETTLED
            admin = "settle whether it happened" if settle else "undo it, or record it as reversed"
            yield Obstacle(step, stands(entry), f"{later}, or first have an admin {admin}.", entry)


def standing_effect(run: Run, step: Step) -> Entry | None:
    """The step's entry as it concerns this run, if anything of it may stand."""
    if not step.entry:
        return None
    entry = as_used_by(run, step)
    if entry.state in MAY_STAND:
        return entry
    # After "do it again", the entry is unsent, and yet an earlier key of this run may stand.
    book, keys = Book(step.entry), {each.key for each in entry.sends.all() if each.is_from(run.pk)}
    for effect in book.effects:
        if effect.key in keys and book.stands(effect):
            entry.state, entry.confirmation_id = EntryState.CONFIRMED, effect.confirmation_id
            entry.request_json, entry.accepted_json = effect.request_json or "{}", ""
            return entry
    if keys & set(entry.left_in_doubt.split()):
        entry.state = EntryState.UNKNOWN
        return entry
    return None


def stands(entry: Entry) -> str:
    named = f"The {entry}" + (f" ({entry.money})" if entry.money else "")
    if entry.state in UNSETTLED:
        return f"{named} may have happened."
    if entry.state == EntryState.REVERSING:
        return f"{named} is being undone, and still stands."
    return f"{named} has happened, as {entry.confirmation_id}."


def _made_from_the_input(step: Step) -> str:
    match step.kind:
        case Step.Kind.TRANSACTION if step.saved:
            return "has committed its transaction"
        case Step.Kind.CHILDREN if step.children.exists():
            return "has started children"
        case Step.Kind.SHARDS:
            parts = Step.objects.filter(Q(pk=step.pk) | Q(run__range__batch=step))
            return "has saved shards" if ShardOutput.objects.filter(step__in=parts).exists() else ""
    return ""


def _taken_in(run: Run, step: Step) -> str:
    given = (Question.Outcome.APPROVED, Question.Outcome.DECLINED)
    match step.kind:
        case Step.Kind.WAIT if run.signals.filter(read_by=step.name).exists():
            return "has read a signal, which won't come again"
        case Step.Kind.ASK if answer := step.questions.filter(outcome__in=given).last():
            return f"has an answer from {answer.by}"
        case Step.Kind.EFFECT if step.state == GIVEN_UP or _is_an_undo(run, step):
            return "is part of an undo that the run has begun"
    return ""


def _is_an_undo(run: Run, step: Step) -> bool:
    undone = run.steps.filter(name=step.name.removeprefix(UNDO_OF), state=GIVEN_UP)
    return step.name.startswith(UNDO_OF) and undone.exists()

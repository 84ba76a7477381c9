"""What a run has done that can't be taken back, and so stands in the way of mending it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import merge
from itertools import chain

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Concat

from ledger.models import DID_NOT_HAPPEN, MAY_STAND, UNSETTLED, Entry
from ledger.models import State as EntryState
from runs.engine.receipts import GIVEN_UP, UNDO_OF
from runs.models import Child, Question, Run, ShardOutput, Step
from runs.status.entries import as_used_by, book_of, with_their_histories
from runs.status.words import capitalised

_START_ANEW = "cancel this run and start another"
_DONE: dict[str, str] = {
    Step.Kind.TRANSACTION: "has committed its transaction",
    Step.Kind.CHILDREN: "has started children",
    Step.Kind.SHARDS: "has saved shards",
    Step.Kind.WAIT: "has read a signal, which won't come again",
    Step.Kind.ASK: "has an answer from {by}",
    Step.Kind.EFFECT: "is part of an undo that the run has begun",
}


@dataclass(frozen=True)
class Obstacle:
    step: Step
    what: str
    way_out: str
    # Set if the way out is on its page.
    entry: Entry | None = None
    # For a redo: the first step that lies past every obstacle.
    later: Step | None = None

    def __str__(self) -> str:
        return f"{self.what} {self.way_out}"


def against_a_correction(run: Run) -> Iterator[Obstacle]:
    """The ledger compares an effect's request with the one that it has. Nothing compares these."""
    for step in run.steps.filter(_made_from_the_input()).order_by("pk"):
        what = f"The step {step.name!r} {_DONE[step.kind]}, from the input as it is."
        yield Obstacle(step, what, f"Resume it as it is, or {_START_ANEW}.")


def against_a_redo(run: Run, steps: QuerySet[Step]) -> Iterator[Obstacle]:
    """The latest first, since a redo from any step after that one is possible."""
    steps = steps.order_by("-pk")
    kinds = (_steps_in_the_way(run, steps), _effects_in_the_way(run, steps))
    found = merge(*kinds, key=lambda each: -each.step.pk)
    if latest := next(found, None):
        later = _step_after(run, latest.step)
        for each in chain([replace(latest, later=later)], found):
            either = f"Redo from a later step, or {each.way_out}"
            yield replace(each, way_out=either if later else capitalised(each.way_out))


def _step_after(run: Run, step: Step) -> Step | None:
    """The steps of one parallel call are redone together."""
    later = run.steps.filter(pk__gt=step.pk).order_by("pk")
    if step.parallel_call is not None:
        later = later.exclude(parallel_call=step.parallel_call)
    return later.first()


def _steps_in_the_way(run: Run, steps: QuerySet[Step]) -> Iterator[Obstacle]:
    given = (Question.Outcome.APPROVED, Question.Outcome.DECLINED)
    answers = Question.objects.filter(step=OuterRef("pk"), outcome__in=given)
    given_up = run.steps.filter(state=GIVEN_UP)
    undos = given_up.annotate(undo=Concat(Value(UNDO_OF), "name")).values("undo")
    in_the_way = (
        _made_from_the_input()
        | Q(kind=Step.Kind.WAIT, name__in=run.signals.values("read_by"))
        | Q(Exists(answers), kind=Step.Kind.ASK)
        | Q(Q(state=GIVEN_UP) | Q(name__in=undos), kind=Step.Kind.EFFECT)
    )
    by = Subquery(answers.order_by("-pk").values("by")[:1])
    for step in steps.filter(in_the_way).annotate(answered_by=by):
        done = _DONE[step.kind].format(by=step.answered_by)
        yield Obstacle(step, f"The step {step.name!r} {done}.", f"{_START_ANEW}.")


def _effects_in_the_way(run: Run, steps: QuerySet[Step]) -> Iterator[Obstacle]:
    for step in with_their_histories(steps.filter(entry__undoes=None).exclude(state=GIVEN_UP)):
        if entry := standing_effect(run, step):
            way_out = f"first have an admin {_for_an_admin(entry)}."
            yield Obstacle(step, stands(entry), way_out, entry)


def _for_an_admin(entry: Entry) -> str:
    if entry.state in UNSETTLED:
        return "settle whether it happened"
    action = entry.declared_action()
    if entry.state == EntryState.REVERSING:
        first = "see that undo through"
    elif action and action.reverse:
        first = "undo it"
    else:
        first = "take it back at its provider, and record that it was reversed"
    return f"{first}. It is then sent anew only if they record that it should be done again"


def standing_effect(run: Run, step: Step) -> Entry | None:
    """The step's entry as it concerns this run, if anything of it may stand."""
    if not step.entry:
        return None
    entry = as_used_by(run, step)
    if entry.state in MAY_STAND:
        return entry
    # After "do it again", the entry is unsent, and yet an earlier key of this run may stand.
    ours = (each for each in entry.sends.all() if each.is_from(run.pk))
    book, keys = (
        book_of(step.entry),
        {each.key for each in ours if each.outcome not in DID_NOT_HAPPEN},
    )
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


def _made_from_the_input() -> Q:
    shards, of_a_batch = ShardOutput.objects.all(), Q(kind=Step.Kind.SHARDS)
    return (
        Q(kind=Step.Kind.TRANSACTION, saved__gt=0)
        | Q(Q(kind=Step.Kind.CHILDREN), Exists(Child.objects.filter(step=OuterRef("pk"))))
        | Q(of_a_batch, Exists(shards.filter(step=OuterRef("pk"))))
        | Q(of_a_batch, Exists(shards.filter(step__run__range__batch=OuterRef("pk"))))
    )

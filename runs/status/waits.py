"""What a run waits for, since when and until when."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import Exists, OuterRef

from ledger.base.reasons import Reason
from ledger.models import State as EntryState
from runs.models import Child, Question, Run, Signal, State, Step, Wait
from runs.models.rates import Deferral, Place
from runs.models.run import BULKY, NEVER
from runs.models.states import STOPPED
from runs.status.children import Holding, holdings, with_parents
from runs.status.phrases import Phrases, exact, full_stop, quoted
from runs.status.words import capitalised

Kind = Step.Kind

# Each follows "it is".
IN_SHORT: dict[str, str] = {
    Reason.SLEEP: "asleep",
    Reason.SIGNAL: "waiting for a signal",
    Reason.QUESTION: "waiting for an answer",
    Reason.CHILDREN: "waiting for its children",
    Reason.LIMIT: "waiting under a limit",
    Reason.TURN: "waiting for its turn",
    Reason.HOLD: "waiting on a hold",
    Reason.PROVIDER: "waiting on a provider",
    Reason.RETRY: "waiting to try again",
}
_WAITING_KINDS = (Kind.SLEEP, Kind.WAIT, Kind.ASK, Kind.CHILDREN)


@dataclass
class Waiting:
    """Of a run that waits, or that stopped while it did."""

    run: Run
    now: datetime
    step: Step | None = None  # the sleep, wait, question or children that it has yet to pass
    has_signal: bool = False  # one that its wait would take
    question: Question | None = None  # while it is open
    children: Holding = field(default_factory=Holding)
    has_the_turn: Run | None = None
    link: Child | None = None  # to the parent whose `concurrency` holds it back
    put_off_until: datetime | None = None  # if it was paused before its next try was due
    under_a_limit: bool = False  # when it was paused
    holds_a_parent: bool = False  # by being paused

    @property
    def terms(self) -> Wait | None:
        return getattr(self.step, "wait", None)

    @property
    def topic(self) -> str:
        return self.terms.topic if self.terms else ""

    @property
    def since(self) -> datetime:
        if self.terms:
            return self.terms.since
        if self.step:
            return self.step.started_at
        # A Pause and a Resume move `changed_at`, and restart none of these.
        if self.run.reason == Reason.SLEEP or self.run.begins_at == NEVER:
            return self.run.created_at
        return self.run.changed_at

    @property
    def until(self) -> datetime | None:
        """None if only another can end it."""
        run = self.run
        if self.terms:
            return self.terms.until
        if run.reason == Reason.SLEEP:
            return run.begins_at
        # A hold's time is only when it looks again, and `created_at` only a place in the queue.
        if run.reason == Reason.HOLD or run.due_at in (NEVER, run.created_at):
            return None
        return run.due_at

    @property
    def is_over(self) -> bool:
        """All that it lacks now is a worker."""
        due_at = self.run.due_at
        return due_at is not None and due_at <= self.now and not self.run.held_for

    @property
    def phrases(self) -> Phrases:
        run, name, began = self.run, quoted(self.run.step_name), self._began
        match run.reason:
            case Reason.SLEEP if not run.step_name:
                return ["Set to begin later. It was started ", self.since, *self._then("begins")]
            case Reason.SLEEP:
                return [f"Asleep at {name}. It went to sleep ", self.since, *self._then("wakes")]
            case Reason.SIGNAL:
                return [f"Waiting for the signal {quoted(self.topic)}.", *self._timeout]
            case Reason.QUESTION:
                return [self._for_an_answer, *self._timeout]
            case Reason.CHILDREN:
                return [self._for_children, *began, "."]
            case Reason.TURN:
                turn = f"Waiting for the turn of {quoted(run.turn)}."
                return [turn, *began, ". ", *self._who_has_the_turn]
            case Reason.LIMIT if not run.step_name:
                return [*self._for_a_place, *began, "."]
            case Reason.LIMIT:
                why = capitalised(full_stop(run.error or "waiting under a limit"))
                return [why, *began, *self._then("its call is expected")]
            case Reason.HOLD:
                return [f"Waiting for the hold on {run.held_for} to be released.", *began, "."]
            case Reason.PROVIDER:
                why = f"Waiting on the provider: {full_stop(run.error)}"
                # After a Pause and a Resume it is put off again, with no call to the provider.
                return [f"{why} It was put off ", self.since, *self._then("goes on")]
        why = f"Will try again: {full_stop(run.error)}"
        return [f"{why} It was put off ", self.since, *self._then("the next try is")]

    @property
    def how_it_ended(self) -> Phrases:
        """For one that `is_over`."""
        run, name = self.run, quoted(self.run.step_name)
        when: Phrases = [" ", self.until, "."] if self.until else ["."]
        match run.reason:
            case Reason.SLEEP if not run.step_name:
                return ["It was due to begin", *when]
            case Reason.SLEEP:
                return [f"Its sleep {name} ended", *when]
            case Reason.SIGNAL:
                return [f"Its time to wait for the signal {quoted(self.topic)} ran out", *when]
            case Reason.QUESTION:
                return [f"The time to answer {name} ran out", *when]
            case Reason.HOLD:
                return ["Its hold has been released, or its entry has changed."]
            case Reason.RETRY:
                return [f"Will try again: {full_stop(run.error)} That try came due", *when]
        return ["Its wait ended", *when]

    @property
    def once_resumed(self) -> str:
        """What becomes of its wait, or "" if it has none."""
        run, kind = self.run, self.step and self.step.kind
        until = self.terms and self.terms.until
        passed, at = bool(until and until <= self.now), exact(until) if until else ""
        if kind == Kind.SLEEP:
            if passed:
                return f"Its sleep ended at {at}, so it wakes at once."
            return f"It sleeps on until {at}: a pause neither shortens nor restarts a sleep."
        if kind == Kind.WAIT and self.terms and run.state == State.PAUSED:
            signal = f"the signal {quoted(self.topic)}"
            if self.has_signal:
                return f"It reads {signal}, which has come."
            if passed:
                return f"Its wait ran out at {at}, so it times out unless {signal} is sent first."
            return f"It goes on waiting for {signal}{f', until {at}' if at else ''}."
        if kind == Kind.WAIT and not self.terms:
            return "It waits for the signal anew, and takes one that has come since."
        if kind == Kind.ASK and run.state == State.PAUSED:
            if self.question is None:
                return "It takes the answer that its question was given."
            if passed:
                return f"The time to answer ran out at {at}, so it times out unless answered first."
            return "It goes on waiting for an answer, which Resume is not."
        if kind == Kind.CHILDREN and self.terms and run.state == State.PAUSED:
            return "It resumes the children that were paused with it, and waits for them to end."
        if self.put_off_until:
            return f"First it waits until {exact(self.put_off_until)}, as it would with no pause."
        if self.under_a_limit:
            return "It waits for a place under its limit first, if there is none yet."
        if run.begins_at == NEVER:
            return "It waits for a place among its parent's children."
        if run.begins_at and run.begins_at > self.now:
            return f"It begins at {exact(run.begins_at)}, as it was set to."
        if run.turn is not None and not run.has_turn:
            place = "in line" if run.state == State.PAUSED else "first in line"
            return f"It is {place} for the turn of {quoted(run.turn)}."
        return ""

    @property
    def _began(self) -> Phrases:
        return [" The wait began ", self.since]

    def _then(self, verb: str) -> Phrases:
        return [f", and {verb} ", self.until, "."] if self.until else ["."]

    @property
    def _timeout(self) -> Phrases:
        end = self._then("times out") if self.until else [", and has no time limit."]
        return [*self._began, *end]

    @property
    def _for_an_answer(self) -> str:
        if self.question is None:
            return f"Waiting for an answer at {quoted(self.run.step_name)}."
        return f"Waiting for an {self.question.role} to answer: {full_stop(self.question.text)}"

    @property
    def _for_children(self) -> str:
        total, held = self.children.total, self.children.by_state
        whom = "its child" if total == 1 else f"its {total:,} children"
        if not held:
            return f"Waiting for {whom} to end."
        *most, last = (f"{held[state]:,} {state}" for state in STOPPED if held[state])
        which = f"{', '.join(most)} and {last}" if most else last
        hold = "child holds it until that one is"
        hold = hold if held.total() == 1 else "children hold it until they are"
        return f"Waiting for {whom} to end. {which} {hold} resumed or cancelled."

    @property
    def _who_has_the_turn(self) -> Phrases:
        if (other := self.has_the_turn) is None:
            return ["The turn is passing to the first in line."]
        doing = f", which is {IN_SHORT[other.reason]}." if other.reason in IN_SHORT else "."
        paused = ", which is paused, and keeps it until it is resumed and ends."
        return ["The turn is with ", other, paused if other.is_paused else doing]

    @property
    def _for_a_place(self) -> Phrases:
        if self.link is None:
            return ["Waiting for a place among its parent's children."]
        step = self.link.step
        at_once = f" lets its children go {step.wait.concurrency:,} at a time."
        return ["Waiting for a place: ", step.run, at_once]


def waits_of(runs: Sequence[Run], now: datetime) -> dict[UUID, Waiting]:
    """For those that wait or are stopped, in a fixed number of queries."""
    found = {run.pk: Waiting(run, now) for run in runs if run.state in (State.WAITING, *STOPPED)}
    _add_steps(found)
    _add_pauses({pk: each for pk, each in found.items() if each.run.state == State.PAUSED}, now)
    asking = [each.step for each in found.values() if each.step and each.step.kind == Kind.ASK]
    for question in Question.objects.filter(step__in=asking, answered_at=None).listed():
        found[question.run_id].question = question
    waiting = [each for each in found.values() if each.run.state == State.WAITING]
    parents = [each for each in waiting if each.run.reason == Reason.CHILDREN]
    held = holdings([each.step for each in parents if each.step])
    for each in parents:
        each.children = held[each.step.pk if each.step else 0]
    _add_turns([each for each in waiting if each.run.reason == Reason.TURN])
    kept_back = [each.run for each in waiting if each.run.begins_at == NEVER]
    for link in with_parents(Child.objects.filter(run__in=kept_back, own=True)):
        found[link.run_id].link = link
    return found


def _add_steps(found: dict[UUID, Waiting]) -> None:
    names = {pk: each.run.step_name for pk, each in found.items() if each.run.step_name}
    unread = Signal.objects.filter(run=OuterRef("run"), topic=OuterRef("wait__topic"), read_at=None)
    steps = Step.objects.filter(
        run__in=names, name__in=set(names.values()), kind__in=_WAITING_KINDS
    ).exclude(state=Step.State.DONE)
    for step in steps.select_related("wait").annotate(has_signal=Exists(unread)):
        if step.run_id and step.name == names[step.run_id]:
            found[step.run_id].step, found[step.run_id].has_signal = step, step.has_signal


def _add_pauses(paused: dict[UUID, Waiting], now: datetime) -> None:
    pending = Step.objects.filter(run=OuterRef("run"), name=OuterRef("step_name"))
    pending = pending.exclude(state=Step.State.DONE).exclude(entry__state=EntryState.CONFIRMED)
    for each in Deferral.objects.filter(Exists(pending), run__in=paused, until__gt=now):
        if each.step_name == paused[each.run_id].run.step_name:
            paused[each.run_id].put_off_until = each.until
    for pk in Place.objects.filter(run__in=paused).values_list("run", flat=True):
        paused[pk].under_a_limit = True
    links = Child.objects.filter(run__in=paused, step__saved=0, step__run__reason=Reason.CHILDREN)
    for pk in links.values_list("run", flat=True):
        paused[pk].holds_a_parent = True


def _add_turns(in_line: list[Waiting]) -> None:
    having = Run.objects.filter(
        has_turn=True,
        agent__in={each.run.agent for each in in_line},
        turn__in={each.run.turn for each in in_line},
    )
    by_turn = {(run.agent, run.turn): run for run in having.defer(*BULKY)}
    for each in in_line:
        each.has_the_turn = by_turn.get((each.run.agent, each.run.turn))

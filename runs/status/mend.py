"""What a mending would keep, do again and send, or what stands in its way."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from ledger.base import values
from ledger.models import DID_NOT_HAPPEN, MAY_STAND, UNSETTLED, Entry
from ledger.models import State as EntryState
from runs.engine.corrections import Correction, checked_correction
from runs.engine.errors import InvalidInput, NotPossible
from runs.engine.receipts import GIVEN_UP, LET_GO, REFUSED
from runs.models import Checkpoint, Run, Step
from runs.models.run import LEDGER_RUN_PREFIX
from runs.models.states import STOPPED
from runs.status import irreversible
from runs.status.entries import as_used_by, with_their_histories
from runs.status.irreversible import Obstacle
from runs.status.resume import final_refusal

NAMED, CHANGES_NAMED = 5, 20


class _Effect(NamedTuple):
    step: Step
    # As it is now, whichever run last used it.
    entry: Entry
    # What this run has done of it that may stand.
    standing: Entry | None


@dataclass
class MendPlan:
    run: Run
    from_step: Step | None
    correction: Correction | None

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """The first few. With any, nothing is mended."""
        found = chain(
            irreversible.against_a_correction(self.run) if self.correction else (),
            irreversible.against_a_redo(self.run, self._since) if self.from_step else (),
            self._against_resuming(),
        )
        return list(islice(found, NAMED))

    @cached_property
    def set_aside(self) -> QuerySet[Step]:
        """A correction also clears away what was asked for on the old input, and never happened."""
        if not self.correction:
            return self._since
        # Made anew ahead of one that stands, a saved effect would look like a change of path.
        # One that is to be done again counts too: it keeps its row, and rows must stay in order.
        stand = (each for each in self._effects if each.standing or each.entry.state in MAY_STAND)
        last = max((each.step.pk for each in stand), default=0)
        unsent = [
            each.step.pk
            for each in self._effects
            if self._surely_did_not_happen(each) and not (each.step.saved and each.step.pk < last)
        ]
        stale = Q(pk__in=unsent) | Q(kind=Step.Kind.SHARDS)
        return self.run.steps.filter(stale | Q(pk__in=self._since.values("pk"))).order_by("pk")

    @property
    def lines(self) -> dict[str, list[str]]:
        """For people. Read them before the plan is carried out."""
        return {
            "changes": self.changed,
            "kept": self.kept,
            "redone": self.redone,
            "sent": self.sent,
        }

    @property
    def changed(self) -> list[str]:
        changes = self.correction.changes if self.correction else []
        more = len(changes) - CHANGES_NAMED
        return [*map(str, changes[:CHANGES_NAMED]), *[f"and {more:,} more"] * (more > 0)]

    @cached_property
    def kept(self) -> list[str]:
        own = [each for each in self._effects if each.step.state not in (REFUSED, GIVEN_UP)]
        standing = [each.standing for each in own if each.standing]
        said = [irreversible.stands(entry) for entry in standing[:NAMED]]
        if len(standing) > NAMED:
            said.append(f"So it is with {len(standing) - NAMED:,} more in the ledger.")
        again = sum(each.entry.state in DID_NOT_HAPPEN for each in own if each.standing)
        if standing and not again:
            said.append("Nothing that has happened is done twice.")
        if self.correction and again < len(standing):
            said.append("If the correction changes one of those requests, the run blocks there.")
        others = self.run.steps.exclude(pk__in=self.set_aside.values("pk"))
        done = Q(state=Step.State.DONE) & ~Q(kind__in=[Step.Kind.EFFECT, Step.Kind.CHANGED])
        saved = others.filter(done | LET_GO).order_by("pk")
        if names := _named(saved):
            old = " What they saved came from the old input." if self.correction else ""
            said.append(f"Saved steps are not done again: {names}.{old}")
        timed = others.filter(saved=0, wait__until__isnull=False).order_by("pk")
        if self.correction and (names := _named(timed)):
            said.append(
                f"Waits that have begun still end when they were going to: {names}. "
                "Redo from one to have it begin anew."
            )
        if self.correction and others.filter(kind=Step.Kind.ASK).exists():
            said.append("If the correction changes a question or its details, it is asked again.")
        return said

    @cached_property
    def redone(self) -> list[str]:
        names = _named(self.set_aside.exclude(kind=Step.Kind.EFFECT))
        return [f"Set aside, and done again if the agent asks: {names}."] if names else []

    @cached_property
    def sent(self) -> list[str]:
        """No amount is named, since only the agent can work out the new request."""
        aside = set(self.set_aside.filter(kind=Step.Kind.EFFECT).values_list("pk", flat=True))
        asked = (
            each
            for each in self._effects
            if each.step.pk in aside or each.step.state not in (REFUSED, GIVEN_UP)
        )
        said = [
            words + self._for_whom(each.entry)
            for each in asked
            if (words := _what_becomes_of(each))
        ]
        more = [f"And {len(said) - NAMED:,} more."] if len(said) > NAMED else []
        return [*said[:NAMED], *more, "Whatever the agent asks for that it had not reached yet."]

    def _for_whom(self, entry: Entry) -> str:
        """An entry is named by its subject, which the agent may take from a corrected field."""
        for change in self.correction.changes if self.correction and not entry.undoes_id else ():
            if type(change.old) in (str, int) and change.old and str(change.old) in entry.subject:
                return f" If its subject comes from {change.field}, it is for the new one instead."
        return ""

    @cached_property
    def _effects(self) -> list[_Effect]:
        return [
            _Effect(step, step.entry, irreversible.standing_effect(self.run, step))
            for step in with_their_histories(self.run.steps.order_by("pk"))
            if step.entry
        ]

    def _surely_did_not_happen(self, effect: _Effect) -> bool:
        """A refusal that `run.try_effect` has saved is a saved step like any other."""
        if effect.standing or effect.entry.undoes_id or effect.step.state in (REFUSED, GIVEN_UP):
            return False
        return as_used_by(self.run, effect.step).state in DID_NOT_HAPPEN

    def _against_resuming(self) -> Iterator[Obstacle]:
        """A mending ends with a Resume, which is off at a step that is refused for good."""
        at = self.run.steps.filter(name=self.run.step_name).select_related("entry").first()
        if not (at and at.entry and final_refusal(self.run, at)):
            return
        may_change = self.correction and not at.entry.undoes_id
        if not (may_change or self.set_aside.filter(pk=at.pk).exists()):
            what = f"The {at.entry} was refused for good, and this would not change its request."
            yield Obstacle(at, what, "Cancel this run, or have an admin review it.", at.entry)

    @cached_property
    def _since(self) -> QuerySet[Step]:
        """Rows are made in the order that steps are first begun, but within a parallel call."""
        steps, step = self.run.steps.order_by("pk"), self.from_step
        if step is None:
            return steps.none()
        call = step.parallel_call
        position = steps.filter(pk=step.pk) if call is None else steps.filter(parallel_call=call)
        first = position.aggregate(row=Min("pk"), saved_at=Min("checkpoints__created_at"))
        since = Q(pk__gte=first["row"])
        # A deploy or a correction can put a new step before one that had already failed. That one
        # has the older row, but is saved later or not at all.
        if at := first["saved_at"]:
            saved = Checkpoint.objects.filter(step=OuterRef("pk"), created_at__lte=at)
            since |= Q(~Exists(saved)) & ~Q(state=Step.State.RELEASED)
        return steps.filter(since)


def _what_becomes_of(effect: _Effect) -> str:
    """If the agent asks for it. Empty if it is the run's own, and done."""
    entry = effect.entry
    if entry.undoes_id:
        unfinished = entry.state != EntryState.CONFIRMED and not entry.called_off
        return f"The {entry}, which the run has begun, is seen through." * unfinished
    if entry.state in (EntryState.REVERSING, EntryState.REVERSED):
        being = "being " * (entry.state == EntryState.REVERSING)
        return (
            f"The {entry} is {being}undone. If the agent asks for it again, the run blocks "
            "until an admin records that it should be done again."
        )
    if entry.state in DID_NOT_HAPPEN and entry.contradicted:
        return f"The {entry} is not sent until an admin has reviewed its entry."
    if entry.state in DID_NOT_HAPPEN:
        again = " again, as an admin has recorded" if effect.standing else ""
        unless = ", unless that is one refused for good" if entry.final_refusals else ""
        return f"The {entry}{again}, with the request that the agent now makes{unless}."
    if not effect.standing:
        return (
            f"The {entry} is in the ledger already, with another request. "
            "Unless the agent now makes that one, the run blocks there."
        )
    if entry.state in UNSETTLED:
        return f"The {entry} is settled first, and is sent again only if it can't happen twice."
    return ""


def plan_mending(
    run: Run,
    *,
    from_step: str | None = None,
    input: Mapping[str, Any] | None = None,
    without: Collection[str] = (),
) -> MendPlan:
    """Raises `NotPossible` for a run that can't be mended at all, and `InvalidInput`."""
    if why := why_not(run):
        raise NotPossible(why)
    step = None if from_step is None else _find(run, from_step)
    correction = None if input is None else checked_correction(run, input, without)
    if correction and not correction.changes:
        correction = None
    if not (step or correction):
        unchanged = "That is the input it has already. " * (input is not None)
        raise InvalidInput(f"{unchanged}Correct a field, or name a step to redo from.")
    return MendPlan(run, step, correction)


def why_not(run: Run) -> str:
    if run.agent.startswith(LEDGER_RUN_PREFIX):
        return f"{run} is the ledger's own, and can't be mended. Amend its entry instead."
    if run.range_of_id:
        return f"{run} is part of another run, and can't be mended by itself."
    if run.is_final:
        ended = "has succeeded" if run.state == "succeeded" else "was cancelled"
        return f"{run} {ended}, which is final, so it can't be mended."
    if run.state not in STOPPED:
        return f"{run} is {run.state}. Only a stopped run can be mended, so pause it first."
    return ""


def _find(run: Run, name: str) -> Step:
    if step := run.steps.filter(name=values.storable(name)).first():
        return step
    names = list(run.steps.order_by("-pk").values_list("name", flat=True)[:1000])
    near = get_close_matches(name[:500], names, 1)
    known = f"Its steps are {_named(run.steps.order_by('pk'))}." if names else "It has begun none."
    hint = f"Did you mean {near[0]!r}?" if near else known
    raise InvalidInput(f"{run} has no step named {name!r:.200}. {hint}", "from")


def _named(steps: QuerySet[Step]) -> str:
    names = list(steps.values_list("name", flat=True)[: NAMED + 1])
    more = f", and {steps.count() - NAMED:,} more" if len(names) > NAMED else ""
    return ", ".join(f"{name!r:.120}" for name in names[:NAMED]) + more

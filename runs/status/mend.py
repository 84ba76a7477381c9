"""What a mending would keep, do again and send, or what stands in its way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, islice
from typing import Any

from django.db.models import Exists, Min, OuterRef, Q, QuerySet

from ledger.base import values
from ledger.models import DID_NOT_HAPPEN
from ledger.models import State as EntryState
from runs.engine.corrections import Correction, checked_correction
from runs.engine.errors import InvalidInput, NotPossible
from runs.engine.receipts import LET_GO
from runs.models import Checkpoint, Run, Step
from runs.models.run import LEDGER_RUN_PREFIX
from runs.models.states import STOPPED
from runs.status import irreversible
from runs.status.entries import as_used_by
from runs.status.irreversible import Obstacle

NAMED = 5


@dataclass
class MendPlan:
    run: Run
    from_step: Step | None
    correction: Correction | None

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        """The first few. With any, nothing is mended."""
        against = irreversible.against_a_correction(self.run) if self.correction else ()
        return list(
            islice(chain(against, irreversible.against_a_redo(self.run, self._since)), NAMED)
        )

    @cached_property
    def set_aside(self) -> QuerySet[Step]:
        """A correction also clears away what was asked for on the old input, and never happened."""
        if not self.correction:
            return self._since
        unsent = [step.pk for step in self._effects if self._surely_did_not_happen(step)]
        stale = Q(pk__in=unsent) | Q(kind=Step.Kind.SHARDS)
        return self.run.steps.filter(stale | Q(pk__in=self._since.values("pk"))).order_by("pk")

    @property
    def changed(self) -> list[str]:
        """This and the next three are lines for people."""
        return list(map(str, self.correction.changes)) if self.correction else []

    @cached_property
    def kept(self) -> list[str]:
        others = self.run.steps.exclude(pk__in=self.set_aside.values("pk"))
        effects = others.filter(kind=Step.Kind.EFFECT).exclude(LET_GO).select_related("entry")
        found = (irreversible.standing_effect(self.run, step) for step in effects.order_by("pk"))
        standing = list(filter(None, found))
        said = [irreversible.stands(entry) for entry in standing[:NAMED]]
        if len(standing) > NAMED:
            said.append(f"So it is with {len(standing) - NAMED:,} more in the ledger.")
        if standing:
            said.append("Nothing that has happened is done twice.")
        if standing and self.correction:
            said.append("If the correction changes one of those requests, the run blocks there.")
        saved = others.filter(saved__gt=0).exclude(kind=Step.Kind.EFFECT, state=Step.State.DONE)
        if names := _named(saved.order_by("pk")):
            old = " What they saved came from the old input." if self.correction else ""
            said.append(f"Saved steps are not done again: {names}.{old}")
        return said

    @cached_property
    def redone(self) -> list[str]:
        names = _named(self.set_aside.exclude(kind=Step.Kind.EFFECT))
        return [f"Set aside, and done again if the agent asks: {names}."] if names else []

    @cached_property
    def sent(self) -> list[str]:
        """No amount is named, since only the agent can work out the new request."""
        aside = set(self.set_aside.filter(kind=Step.Kind.EFFECT).values_list("pk", flat=True))
        said = []
        for step in self._effects:
            entry = as_used_by(self.run, step)
            if entry.state == EntryState.REVERSED and (step.pk in aside or step.state == "done"):
                said.append(
                    f"The {entry} is undone. If the agent asks for it again, the run blocks "
                    "until an admin records that it should be done again."
                )
            elif step.pk in aside or self._surely_did_not_happen(step):
                unless = ", unless that is one refused for good" if entry.final_refusals else ""
                said.append(f"The {entry}, with the request that the agent now makes{unless}.")
        more = [f"And {len(said) - NAMED:,} more."] if len(said) > NAMED else []
        return [*said[:NAMED], *more, "Whatever the agent asks for that it had not reached yet."]

    @cached_property
    def _effects(self) -> list[Step]:
        return list(self.run.steps.exclude(entry=None).select_related("entry").order_by("pk"))

    def _surely_did_not_happen(self, step: Step) -> bool:
        """A refusal that `run.try_effect` has saved is a saved step like any other."""
        assert step.entry
        if step.entry.undoes_id or step.state in (Step.State.REFUSED, Step.State.GIVEN_UP):
            return False
        unsent = as_used_by(self.run, step).state in DID_NOT_HAPPEN
        return unsent and not irreversible.standing_effect(self.run, step)

    @cached_property
    def _since(self) -> QuerySet[Step]:
        """Rows are made in the order that steps are first begun, but within a parallel call."""
        steps, step = self.run.steps.order_by("pk"), self.from_step
        if step is None:
            return steps.none()
        together = steps.filter(parallel_call=step.parallel_call).exclude(parallel_call=None)
        since = Q(pk__gte=together.aggregate(first=Min("pk"))["first"] or step.pk)
        # After a deploy or a correction, a step that failed earlier may come later on the path.
        if first := step.checkpoints.filter(number=1).values_list("created_at", flat=True).first():
            later = Checkpoint.objects.filter(step=OuterRef("pk"), number=1, created_at__gt=first)
            since |= Q(Exists(later))
        return steps.filter(since)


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
        raise InvalidInput(f"{unchanged}Correct a field, name a step to redo from, or just resume.")
    return MendPlan(run, step, correction)


def why_not(run: Run) -> str:
    if run.agent.startswith(LEDGER_RUN_PREFIX):
        return f"{run} is the ledger's own, and can't be mended. Amend its entry instead."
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

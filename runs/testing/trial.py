"""One run of an agent in this process, with at most one crash, and a record of all that it did.

Its children and its `on_end` handlers run too, and their boundaries are the trial's own.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import F, Q

from ledger import amendments
from ledger.base import values
from ledger.models import UNSETTLED, Amendment
from runs.engine import RunContext, claims, leases, sql
from runs.engine.attempt import Attempt
from runs.engine.errors import LeaseLost
from runs.engine.executor import execute
from runs.engine.watch import Watch
from runs.models import Checkpoint, Run, State, Step
from runs.operations import control
from runs.testing.providers import Providers
from runs.testing.surroundings import Surroundings
from runs.testing.tracing import Traced, shown

# For each run: in a row with nothing saved, and in all.
FRUITLESS_ATTEMPTS, MOST_ATTEMPTS = 200, 2000
# Moves every part of a date and a time.
MUCH_LATER = timedelta(days=403, hours=7, minutes=11, seconds=13)
_PLACES = {"shards": "a shard of", "effect": "the send of", "commit": "the transaction"}


@dataclass
class Trial(Watch):
    run: Run
    # The number of the boundary to crash at, from 0; or None.
    crash_at: int | None
    providers: Providers
    surroundings: Surroundings
    replay_much_later: bool
    on_crash: Callable[[], None]

    boundaries: list[str] = field(default_factory=list)
    # For each run's each attempt, its `run.*` calls in order.
    paths: dict[uuid.UUID, list[list[str]]] = field(default_factory=dict)
    # What each run returned, each time that it got to its end.
    results: dict[uuid.UUID, list[str]] = field(default_factory=dict)
    _attempt: Attempt | None = None
    _in_step: str = ""

    def go(self) -> None:
        with self.providers.in_place(), self.surroundings.in_place():
            saved, fruitless = 0, 0
            while fruitless < FRUITLESS_ATTEMPTS * max(len(self.paths), 1):
                claim = self._claim()
                if claim and claim.attempt <= MOST_ATTEMPTS:
                    self._execute(claim)
                elif claim or not (
                    self._settled_as_an_admin_would() or self.surroundings.move_on()
                ):
                    break
                before, saved = saved, Checkpoint.objects.count()
                fruitless = 0 if saved > before else fruitless + 1
        self.run.refresh_from_db()

    def _claim(self) -> sql.Claim | None:
        queues = Run.objects.exclude(due_at=None).values_list("queue", flat=True)
        taken = (claims.claim(queue, uuid.uuid4().hex) for queue in sorted(set(queues)))
        return next(filter(None, taken), None)

    def _execute(self, claim: sql.Claim) -> None:
        before, self._attempt = len(self.boundaries), None
        execute(claim, self, self._context)
        if self.crash_at is not None and before <= self.crash_at < len(self.boundaries):
            death = leases.Death(claim.worker, "was crashed by the test", shut_down=True)
            leases.release_dead_worker(death)
            if self.replay_much_later:
                self.surroundings.travel(MUCH_LATER)

    def boundary(self, where: str) -> None:
        assert self._attempt
        claim = self._attempt.claim
        self.boundaries.append(where + f", in {claim.agent}" * (claim.whole_id != self.run.pk))
        if len(self.boundaries) - 1 == self.crash_at:
            self.on_crash()
            # As after a real death, this attempt writes nothing more, whatever the agent catches.
            self._attempt.stop = LeaseLost()
            raise self._attempt.stop

    def enter_step(self, name: str, kind: str, seconds: float) -> None:
        self._in_step = f"{_PLACES.get(kind, 'the step')} {name!r}"
        self.boundary(f"before {self._in_step}")

    def back_in_step(self, name: str, kind: str, seconds: float) -> None:
        self._in_step = f"the step {name!r}"

    def enter_engine(self) -> None:
        was_in, self._in_step = self._in_step, ""
        if was_in and self._attempt and not self._attempt.stop:
            self.boundary(f"after {was_in}, before it is saved")

    def returned(self, result_json: str) -> None:
        assert self._attempt
        results = self.results.setdefault(self._attempt.claim.run_id, [])
        results.append(shown(values.decode(result_json)))
        self.boundary("after it has returned, before its result is saved")

    def _context(self, attempt: Attempt, retries: int) -> RunContext:
        self._attempt, self._in_step = attempt, ""
        return Traced(attempt, retries, self)

    def _settled_as_an_admin_would(self) -> bool:
        """Where only a person or the passing of time could settle a doubt, tells the truth."""
        patient = Q(state=Step.State.WAITING, run__attempt__gt=3)
        steps = Step.objects.filter(
            patient | Q(state=Step.State.BLOCKED),
            name=F("run__step_name"),
            entry__state__in=UNSETTLED,
            entry__proposed_json="",
        )
        if not (step := steps.first()) or not (entry := step.entry):
            return False
        made = self.providers.by_key.get(entry.key, "")
        kind = Amendment.Kind.HAPPENED if made else Amendment.Kind.DID_NOT_HAPPEN
        amendments.amend(
            entry.pk, entry.version, kind, by="test", reason="test", confirmation_id=made
        )
        if step.run.state == State.BLOCKED:
            control.resume(step.run.pk, "test")
        return True

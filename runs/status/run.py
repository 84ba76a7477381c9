"""Where a run stands, in the words that the pages and the commands both use."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import OuterRef, Q, Subquery

from ledger.base import clock
from ledger.base.reasons import Reason
from ledger.models import UNSETTLED, Entry
from ledger.models import State as EntryState
from runs.engine.receipts import LET_GO
from runs.models import Event, Rejection, Run, State, Step
from runs.models.run import BULKY
from runs.models.states import MOVING, STOPPED
from runs.status.entries import asks_for_another
from runs.status.motion import moves_soon
from runs.status.night_files import goes_on_by_itself
from runs.status.phrases import Phrases, as_text, full_stop, quoted
from runs.status.queues import ADD_THE_AGENT, LiveWorkers
from runs.status.resume import ResumePreview, outlasts_its_key, preview_resume
from runs.status.stages import declared_stages
from runs.status.waits import Waiting, waits_of
from runs.status.words import capitalised, money_in_doubt

MANY_STEPS = 500
PATIENCE = timedelta(seconds=10)
BLOCKS_THEN = "By then no key or lookup can settle it, so it will block unless an admin does first."


@dataclass
class RunStatus:
    run: Run
    now: datetime
    workers: list[bool]  # for each that takes runs from its queue, whether it has its agent
    has_threads: bool  # one of those is a shared process
    step: Step | None  # the one that it is on, or stopped at
    effects: list[Step]  # those that it has saved, if it is stopped
    waiting: Waiting | None  # if it waits, or is stopped
    # If its batch's ranges have its work: the one of them that says most of how it stands.
    range: "RunStatus | None" = None
    why_rejected: str = ""  # of one record, if its batch rejected them all

    @property
    def entries(self) -> list[Entry]:
        return [each.entry for each in self.effects if each.entry]

    @property
    def state(self) -> str:
        return "stalled" if (self.range or self).run.is_stalled(self.now) else self.run.state

    @property
    def needs_a_worker(self) -> bool:
        """One whose wait is not over has no use for a worker yet."""
        if self.range:
            return self.range.needs_a_worker
        return self.state in (State.QUEUED, "stalled") or bool(
            self.waiting and self.waiting.is_over
        )

    @property
    def moves_soon(self) -> bool:
        ahead = self.waiting and self.waiting.has_the_turn
        return any(moves_soon(run, self.now) for run in (self.run, ahead) if run)

    @property
    def unattended(self) -> bool:
        return not self.workers and self.needs_a_worker

    @property
    def lacks_its_agent(self) -> bool:
        """Its queue has workers, but none that can take it."""
        return self.needs_a_worker and bool(self.workers) and not any(self.workers)

    @property
    def entry(self) -> Entry | None:
        return self.step.entry if self.step else None

    @property
    def can_resume(self) -> bool:
        return self.run.state in STOPPED

    @cached_property
    def preview(self) -> ResumePreview | None:
        if not (self.can_resume and self.waiting):
            return None
        run, wait = self.run, self.waiting.once_resumed
        # A wait is not tried again, so the ledger's part of the preview is made without it.
        step = None if wait and self.waiting.step else self.step
        preview = preview_resume(run, step, self.effects, self.now)
        if preview.obstacle or preview.needs_budget or not wait:
            return preview
        until = self.waiting.put_off_until
        if until and outlasts_its_key(self.entry, until):
            return ResumePreview(f"{wait} {BLOCKS_THEN}")
        has_begun = step or run.steps_done or run.records_done
        return ResumePreview(f"{preview.sentence} {wait}" if has_begun else wait)

    @property
    def resume_facts(self) -> tuple[object, ...]:
        """What a Resume button stands on. A press does nothing once these have changed."""
        run = self.run
        # A running run can be paused, resumed and paused again with no other trace.
        pausing = run.state == State.RUNNING and run.pause_requested
        return (
            pausing and run.events.filter(kind=Event.Kind.PAUSED).count(),
            run.attempt,
            run.changed_at.timestamp(),
            run.is_paused,
            self.preview and self.preview.sentence,
        )

    @property
    def needs_review(self) -> bool:
        """Blocked, and nothing has changed in the ledger since."""
        return self.run.state == State.BLOCKED and bool(self.entry) and not self._entry_has_changed

    @property
    def _entry_has_changed(self) -> bool:
        return self.entry is not None and self.entry.changed_at > self.run.changed_at

    @property
    def tone(self) -> str:
        """Its state, unless its badge gives the rejects instead of a tick."""
        run = self.run
        marred = run.records_rejected and (run.retry_of_id or run.records_rejected == self.done)
        return "rejects" if marred and self.state == State.SUCCEEDED else self.state

    @property
    def is_overlooked(self) -> bool:
        """Due, and no worker has taken it."""
        if self.range:
            return self.range.is_overlooked
        due = self.run.changed_at if self.run.state == State.QUEUED else None
        if self.waiting and self.waiting.is_over:
            due = self.waiting.until
        waited = due is not None and self.now - due > PATIENCE
        return waited or self.unattended or self.lacks_its_agent

    @property
    def done(self) -> int:
        return self.run.steps_done if self.run.records_total is None else self.run.records_done

    @property
    def total(self) -> int | None:
        run = self.run
        if run.records_total is not None:
            return run.records_total
        if run.state == State.SUCCEEDED:
            return run.steps_done
        # An agent that takes more steps than it declared has no total that is known.
        in_hand = self.step is not None and not self.step.saved
        return (
            run.steps_total
            if run.steps_total and run.steps_total >= run.steps_done + in_hand
            else None
        )

    @property
    def unit(self) -> str:
        return "step" if self.run.records_total is None else "record"

    @property
    def progress(self) -> str:
        count = self.done if self.total is None else self.total
        amount = f"{self.done:,}" if self.total is None else f"{self.done:,} of {self.total:,}"
        return f"{amount} {self.unit}{'' if count == 1 else 's'}"

    @property
    def sentence(self) -> str:
        return as_text(self.phrases)

    @property
    def phrases(self) -> Phrases:
        if self.range and self.range.state != State.RUNNING:
            return self.range.phrases
        if self.range and self.range.run.pause_requested and not self.run.pause_requested:
            return [
                "One range has stopped. The others are saving the shards that they have in hand."
            ]
        if self.waiting is None or self.run.state != State.WAITING:
            return [self._when_not_waiting()]
        if self.waiting.is_over:
            return [*self.waiting.how_it_ended, f" {self._for_a_worker()}"]
        until = self.waiting.until
        if self.run.reason == Reason.PROVIDER and until and outlasts_its_key(self.entry, until):
            return [*self.waiting.phrases, f" {BLOCKS_THEN}"]
        return self.waiting.phrases

    def _for_a_worker(self) -> str:
        run = self.run
        if self.unattended:
            return f"No worker is running for the {run.queue} queue, so it can't go on."
        if self.lacks_its_agent:
            return (
                f"No worker of the {run.queue} queue has the agent {run.agent}, "
                f"so it can't go on. {ADD_THE_AGENT}"
            )
        if not self.is_overlooked:
            return "Waiting for a free worker."
        # A run waits for a shared process or a solo one, though the other kind may be idle.
        if self.has_threads or not all(self.workers):
            return "No worker has taken it yet: all those that can run it are busy."
        return f"No worker has taken it yet: all those of the {run.queue} queue are busy."

    def _when_not_waiting(self) -> str:
        run = self.run
        if self.state == "stalled":
            then = "a worker is running" if self.unattended else "another picks it up"
            then = f"a worker has the agent {run.agent}" if self.lacks_its_agent else then
            return f"Its worker has stopped answering. It goes on by itself once {then}."
        match run.state:
            case State.QUEUED:
                return self._for_a_worker()
            case State.RUNNING if run.pause_requested:
                return "Pausing at its next checkpoint. If this step is its last, it will finish."
            case State.RUNNING:
                on = _step_label(run.step_name, self.step) if self.unit == "step" else ""
                return f"Working on {on}." if on else "Working."
            case State.PAUSED:
                how = " with its parent," if run.paused_with_parent else ""
                turn = f" It keeps the turn of {quoted(run.turn)}." if run.has_turn else ""
                awaited = self.waiting and self.waiting.holds_a_parent
                parent = " Its parent waits for it." if awaited else ""
                return f"Paused{how} after {self.progress}.{self._paid()}{turn}{parent}"
            case State.CANCELLED:
                return f"Cancelled after {self.progress}."
            case State.SUCCEEDED if _rejected_all(run):
                return self._nothing_done()
            case State.SUCCEEDED if run.records_rejected:
                return f"Finished, with {run.records_rejected:,} rejected."
            case State.SUCCEEDED:
                return "Finished."
        held = " It is paused, so only its own Resume moves it." if run.pause_requested else ""
        held = " It is paused with its parent." if held and run.paused_with_parent else held
        return f"{self._since_it_stopped() or self._what_stopped_it()}{self._paid()}{held}"

    def _nothing_done(self) -> str:
        count, why = self.run.records_rejected, self.why_rejected
        if count == 1:
            return full_stop(f"Finished, but its one record was rejected{why and f': {why}'}")
        example = why and f" For example: {full_stop(why)}"
        return f"Finished, but all {count:,} records were rejected.{example}"

    def _paid(self) -> str:
        entries, step = self.entries, self.step
        # An amendment, a lookup or a late answer confirms the step in hand with no checkpoint.
        if self.run.state == State.PAUSED and step and step.entry and not step.saved:
            entries += [] if asks_for_another(step) else [step.entry]
        paid = [
            said
            for each in entries
            if each.state == EntryState.CONFIRMED
            and each.money
            and (
                said := each.what_befalls("has been", each.money)
                or (self.run.state == State.PAUSED and f"the {each.noun} of {each.money} stands")
            )
        ]
        # With several, one amount would pass for the whole.
        return f" {capitalised(paid[0])}." if len(paid) == 1 else ""

    def _since_it_stopped(self) -> str:
        """Its stored error may no longer be so."""
        entry, state = self.entry, self.run.state
        if not (entry and self._entry_has_changed):
            return ""
        if state == State.FAILED and entry.state in (*UNSETTLED, EntryState.REFUSED):
            return ""
        doubt = money_in_doubt(entry)
        then = (
            "An admin must review it." if self.preview and self.preview.obstacle else "Resume it."
        )
        stopped = "was blocked" if state == State.BLOCKED else "failed"
        return f"{doubt} The ledger's {entry} has changed since this {stopped}. {then}".lstrip()

    def _what_stopped_it(self) -> str:
        run, entry = self.run, self.entry
        error = full_stop(run.error)
        if run.record:
            of = f" of {run.records_total:,}" if run.records_total and not run.retry_of_id else ""
            return f"Stopped at record {run.record:,}{of}: {error}"
        in_a_batch = self.step and self.step.kind == Step.Kind.SHARDS
        if run.step_name and not entry and not in_a_batch and run.state == State.FAILED:
            return f"Stopped at {run.step_name[:120]}: {error}"
        if goes_on_by_itself(run):
            return f"{error} The night goes on by itself once a readable file is there."
        warning = money_in_doubt(entry) if entry else ""
        warning = warning and f"{warning} {self._meanwhile()}".rstrip()
        if entry and entry.state in UNSETTLED and run.reason == Reason.IN_DOUBT:  # said by Resume
            said = full_stop(entry.detail or "no answer came")
            return f"{warning or f'The {entry.noun} may have happened.'} {capitalised(said)}"
        return f"{warning} {capitalised(error)}".lstrip()

    def _meanwhile(self) -> str:
        """What the stage in doubt says of the later ones, as long as none of them was done."""
        stages = declared_stages(self.run.agent)
        for at, stage in enumerate(stages):
            if self.entry and stage.action == self.entry.action:
                later = {each.action for each in stages[at + 1 :]}
                untouched = self.run.steps_done <= MANY_STEPS and not any(
                    each.action in later for each in self.entries
                )
                return stage.in_doubt if untouched else ""
        return ""


def run_statuses(runs: Iterable[Run]) -> list[RunStatus]:
    """In a fixed number of queries, however many runs there are."""
    runs, now = list(runs), clock.now()
    alive, waits = LiveWorkers(now), waits_of(runs, now)
    at_a_step = [run for run in runs if run.step_name]
    steps = Step.objects.filter(run__in=at_a_step, name__in={run.step_name for run in at_a_step})
    found = {(step.run_id, step.name): step for step in steps.select_related("entry")}
    effects: dict[UUID | None, list[Step]] = defaultdict(list)
    # A run of many steps is not searched for its effects, so a page's cost has a bound.
    stopped = [run for run in runs if run.state in STOPPED and run.steps_done <= MANY_STEPS]
    done = Step.objects.filter(run__in=stopped, entry__isnull=False, saved__gt=0).exclude(LET_GO)
    for step in done.select_related("entry").order_by("run", "pk"):
        effects[step.run_id].append(step)
    ranges = _telling_ranges([run for run in runs if run.is_spread], now)
    reasons = _a_reject_of_each([run for run in runs if _rejected_all(run)])
    return [
        RunStatus(
            run,
            now,
            alive.which_have(ranges[run.pk].run if run.pk in ranges else run),
            run.queue in alive.with_threads,
            found.get((run.pk, run.step_name)),
            effects[run.pk],
            waits.get(run.pk),
            ranges.get(run.pk),
            reasons.get(run.pk, ""),
        )
        for run in runs
    ]


def _rejected_all(run: Run) -> bool:
    return run.state == State.SUCCEEDED and 0 < run.records_rejected == run.records_done


def _a_reject_of_each(runs: list[Run]) -> dict[UUID, str]:
    """Its reason. It is from the run's last batch, as the run's counts are."""
    if not runs:
        return {}
    ids = [run.pk for run in runs]
    first = Rejection.objects.filter(step=OuterRef("pk")).order_by("number").values("reason")[:1]
    parts = Run.objects.filter(Q(pk__in=ids) | Q(range_of__in=ids))
    batches = Step.objects.filter(run__in=parts, kind=Step.Kind.SHARDS).order_by("pk")
    rows = batches.values_list("run", "run__range_of", Subquery(first))
    return {whole or own: why for own, whole, why in rows if why}


def _telling_ranges(spread: list[Run], now: datetime) -> dict[UUID | None, RunStatus]:
    """For each run, a range that is stalled; or else one that is running, or is due first."""
    if not spread:
        return {}
    ranges = sorted(
        Run.objects.filter(range_of__in=spread, state__in=MOVING).defer(*BULKY),
        key=lambda each: (
            each.is_stalled(now),
            each.state == State.RUNNING,
            now - (each.due_at or now),
        ),
    )
    telling = {each.range_of_id: each for each in ranges}
    return {each.run.range_of_id: each for each in run_statuses(telling.values())}


def run_status(run: Run) -> RunStatus:
    return run_statuses([run])[0]


def _step_label(name: str, step: Step | None) -> str:
    return f"the {step.entry.noun}" if step and step.entry else name

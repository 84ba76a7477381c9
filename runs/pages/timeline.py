"""A run's attempts as bars along its working time, and what its checkpoints have spared it."""

from dataclasses import dataclass, field
from datetime import datetime

from ledger.pages.formats import duration
from runs.engine.agents import loaded_agents
from runs.models import AttemptRecord, Checkpoint, Event, Run, State, Step

ATTEMPTS = 10
TICKS = 100
LEAST_WIDTH = 1.5  # percent
_ENDINGS = {
    State.QUEUED: ("queued", "Gave way"),
    State.WAITING: ("waiting", "Retried"),
    "crashed": ("stalled", "Crashed"),
}


@dataclass
class Bar:
    attempt: AttemptRecord
    state: str
    label: str
    left: float = 0
    width: float = 0
    ticks: list[tuple[float, str]] = field(default_factory=list)
    resumed: Event | None = None

    @property
    def seconds(self) -> float:
        return max((self.attempt.ended_at - self.attempt.began_at).total_seconds(), 0.001)


def timeline(run: Run, now: datetime) -> list[Bar]:
    """The waits between attempts are left out, or a night's sleep would flatten all the rest."""
    attempts = list(run.attempts.order_by("-number")[:ATTEMPTS])[::-1]
    if run.claimed_at and run.state in (State.RUNNING, State.SUCCEEDED):
        ended = now if run.state == State.RUNNING else run.changed_at
        attempts.append(
            AttemptRecord(
                number=run.attempt, began_at=run.claimed_at, ended_at=ended, ending=run.state
            )
        )
    kinds = [Event.Kind.CRASHED, Event.Kind.RESUMED]
    recent = run.events.filter(kind__in=kinds).order_by("-pk")[: ATTEMPTS * 3]
    events = {(event.kind, event.attempt): event for event in recent}
    bars = []
    for attempt in attempts:
        ending = "crashed" if (Event.Kind.CRASHED, attempt.number) in events else attempt.ending
        resumed = events.get((Event.Kind.RESUMED, attempt.number))
        bars.append(Bar(attempt, *_ENDINGS.get(ending, (ending, ending)), resumed=resumed))
    saves, total, left = _saves(run), sum(bar.seconds for bar in bars), 0.0
    for bar in bars:
        bar.left, bar.width = (
            left,
            LEAST_WIDTH + (100 - LEAST_WIDTH * len(bars)) * bar.seconds / total,
        )
        left += bar.width
        bar.ticks = [
            (bar.left + bar.width * (at - bar.attempt.began_at).total_seconds() / bar.seconds, name)
            for at, name in saves
            if bar.attempt.began_at <= at <= bar.attempt.ended_at
        ]
    return bars


def _saves(run: Run) -> list[tuple[datetime, str]]:
    """The latest checkpoints."""
    steps = list(run.steps.order_by("-pk").values_list("pk", "kind", "finished_at", "name")[:TICKS])
    saves = [(at, name[:60]) for _, kind, at, name in steps if at and kind != Step.Kind.SHARDS]
    batch = next((pk for pk, kind, _, _ in steps if kind == Step.Kind.SHARDS), None)
    shards = Checkpoint.objects.filter(step=batch).order_by("-number")[:TICKS] if batch else []
    return saves + [(each.created_at, f"Shard {each.number}") for each in shards]


def spared(run: Run, bars: list[Bar]) -> str:
    """What had been saved at the last interruption that the run has gone on from."""
    passed = [
        bar.attempt
        for bar in bars
        if bar.attempt.number < run.attempt and bar.state != State.QUEUED
    ]
    if not passed or not (passed[-1].records_done or passed[-1].steps_done):
        return ""
    attempt, agent = passed[-1], loaded_agents().get(run.agent)
    count, one, many = attempt.steps_done, "step", "steps"
    if attempt.records_done:
        count, one, many = attempt.records_done, "record", "records"
    elif agent and agent.step_noun and count < (run.steps_total or count + 1):
        one, many = agent.step_noun
    return (
        f"{count:,} {one if count == 1 else many}, {duration(attempt.work_seconds)}, not repeated"
    )

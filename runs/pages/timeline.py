"""A run's attempts as bars along its working time, and what its checkpoints have spared it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Count, F, Max, Min, Q, Sum

from ledger.base.reasons import Reason
from ledger.pages.formats import duration
from runs.engine.agents import loaded_agents
from runs.models import AttemptRecord, Checkpoint, Event, Run, State, Step
from runs.models.history import OF_A_RANGE, SPREAD, steps_set_aside

ATTEMPTS = 10
TICKS = 100
LEAST_WIDTH = 1.5  # percent
_ENDINGS = {
    State.WAITING: ("waiting", "Retried"),
    "crashed": ("stalled", "Crashed"),
}
# Nothing went wrong in an attempt that ended in one of these.
_WAITS: dict[str, str] = {
    Reason.SLEEP: "Went to sleep",
    Reason.SIGNAL: "Awaited a signal",
    Reason.QUESTION: "Asked a person",
    Reason.CHILDREN: "Awaited children",
    Reason.LIMIT: "Met a limit",
    Reason.TURN: "Awaited its turn",
    Reason.HOLD: "Met a hold",
    Reason.PROVIDER: "Awaited a provider",
}
# With more waits than this, those in a row share a bar, so that they crowd out no failure.
WAITS_SHOWN = 6


@dataclass
class Bar:
    attempt: AttemptRecord
    state: str
    label: str
    resumed: Event | None = None
    # Attempts in a row that only gave way or waited share a bar, which holds their own time.
    count: int = 1
    worked: timedelta | None = None
    left: float = 0
    width: float = 0
    ticks: list[tuple[float, str]] = field(default_factory=list)

    @property
    def span(self) -> float:
        return max((self.attempt.ended_at - self.attempt.began_at).total_seconds(), 0.001)

    @property
    def seconds(self) -> float:
        return max(self.worked.total_seconds(), 0.001) if self.worked else self.span

    @property
    def last_number(self) -> int:
        return self.attempt.number + self.count - 1


def timeline(run: Run, now: datetime) -> list[Bar]:
    """The waits between attempts are left out, or a night's sleep would flatten all the rest."""
    bars = _bars(run, now)
    if run.records_total is not None:
        bars = _with_crashes_of_ranges(run, bars)
    saves, total, left = _saves(run), sum(bar.seconds for bar in bars), 0.0
    for bar in bars:
        bar.left, bar.width = (
            left,
            LEAST_WIDTH + (100 - LEAST_WIDTH * len(bars)) * bar.seconds / total,
        )
        left += bar.width
        bar.ticks = [
            (bar.left + bar.width * (at - bar.attempt.began_at).total_seconds() / bar.span, name)
            for at, name in saves
            if bar.attempt.began_at <= at <= bar.attempt.ended_at
        ]
    return bars


def _bars(run: Run, now: datetime) -> list[Bar]:
    crashes = run.events.filter(kind=Event.Kind.CRASHED).exclude(attempt=OF_A_RANGE)
    crashed = set(crashes.order_by("-pk").values_list("attempt", flat=True)[: ATTEMPTS + 1])
    routine, waited = Q(ending=State.QUEUED) & ~Q(reason=SPREAD), Q(reason__in=_WAITS)
    if run.attempt > WAITS_SHOWN and run.attempts.filter(waited)[WAITS_SHOWN:].exists():
        routine |= waited
    notable = run.attempts.filter(~routine | Q(number__in=crashed), number__lte=run.attempt)
    attempts = list(notable.order_by("-number")[: ATTEMPTS + 1])[::-1]
    after = attempts.pop(0).number if len(attempts) > ATTEMPTS else 0
    in_hand = run.state in (State.RUNNING, State.SUCCEEDED)
    if in_hand and run.claimed_at and run.attempt not in {each.number for each in attempts}:
        ended = now if run.state == State.RUNNING else run.changed_at
        attempts.append(
            AttemptRecord(
                number=run.attempt, began_at=run.claimed_at, ended_at=ended, ending=run.state
            )
        )
    numbers = [each.number for each in attempts]
    kinds = (Event.Kind.RESUMED, Event.Kind.MENDED)
    resumes = run.events.filter(kind__in=kinds, attempt__in=numbers).order_by("pk")
    # A mending resumes the run too, and says more.
    in_order = sorted(resumes, key=lambda event: event.kind == Event.Kind.MENDED)
    resumed = {event.attempt: event for event in in_order}
    bars = []
    for attempt in attempts:
        bars += _slices(run, after, attempt.number)
        ending = "crashed" if attempt.number in crashed else attempt.ending
        state, label = _ENDINGS.get(ending, (ending, ending))
        if attempt.reason in _WAITS:
            state, label = State.QUEUED, _WAITS[attempt.reason]
        elif attempt.reason == SPREAD:
            state, label = State.QUEUED, "Worked in ranges"
        bars.append(Bar(attempt, state, label, resumed.get(attempt.number)))
        after = attempt.number
    return bars + _slices(run, after, run.attempt + 1)


def _with_crashes_of_ranges(run: Run, bars: list[Bar]) -> list[Bar]:
    """An attempt outlasts the crash of a range, so its bar is cut at each."""
    crashes = run.events.filter(kind=Event.Kind.CRASHED, attempt=OF_A_RANGE).order_by("-pk")
    times, pieces = sorted(crashes.values_list("at", flat=True)[:ATTEMPTS]), []
    for bar in bars:
        rest = bar.attempt
        for at in times:
            if rest.began_at < at <= rest.ended_at and not bar.worked:
                piece = AttemptRecord(number=rest.number, began_at=rest.began_at, ended_at=at)
                pieces.append(Bar(piece, "stalled", "A range crashed"))
                rest.began_at = at
        pieces.append(bar)
    return pieces


def _slices(run: Run, after: int, before: int) -> list[Bar]:
    if before - after < 2:
        return []
    found = run.attempts.filter(number__gt=after, number__lt=before).aggregate(
        count=Count("number"),
        least_reason=Min("reason"),
        most_reason=Max("reason"),
        began=Min("began_at"),
        ended=Max("ended_at"),
        worked=Sum(F("ended_at") - F("began_at")),
    )
    folded = AttemptRecord(number=after + 1, began_at=found["began"], ended_at=found["ended"])
    label = _WAITS.get(found["most_reason"], "Gave way")
    if found["least_reason"] != found["most_reason"]:
        label = "Waited"
    bar = Bar(folded, State.QUEUED, label, count=found["count"], worked=found["worked"])
    return [bar] if bar.count else []


def _saves(run: Run) -> list[tuple[datetime, str]]:
    """The latest checkpoints."""
    steps = list(run.steps.order_by("-pk").values_list("pk", "kind", "finished_at", "name")[:TICKS])
    saves = [(at, name[:60]) for _, kind, at, name in steps if at and kind != Step.Kind.SHARDS]
    aside = steps_set_aside(run.pk).filter(saved__gt=0).order_by("-pk")
    latest = aside.values_list("finished_at", "name")[:TICKS]
    saves += [(at, f"{name[:60]} (set aside)") for at, name in latest if at]
    batch = next((pk for pk, kind, _, _ in steps if kind == Step.Kind.SHARDS), None)
    if batch is None:
        return saves
    ranges = Step.objects.filter(run__range__batch=batch).values_list("pk", "run__range__number")
    parts = [(pk, f" of range {number}") for pk, number in ranges] or [(batch, "")]
    for pk, of in parts:
        shards = Checkpoint.objects.filter(step=pk).order_by("-number")[: TICKS // len(parts)]
        saves += [(each.created_at, f"Shard {each.number}{of}") for each in shards]
    return saves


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
    if run.mendings.filter(at__gte=attempt.ended_at, steps__saved__gt=0).exists():
        return ""  # some of it has been set aside, to be repeated
    count, one, many = attempt.steps_done, "step", "steps"
    if attempt.records_done:
        count, one, many = attempt.records_done, "record", "records"
    elif agent and agent.step_noun and count < (run.steps_total or count + 1):
        effects = run.steps.filter(kind=Step.Kind.EFFECT, saved__gt=0)  # which it is no word for
        one, many = (one, many) if effects.exists() else agent.step_noun
    return (
        f"{count:,} {one if count == 1 else many}, {duration(attempt.work_seconds)}, not repeated"
    )

import os
import time
import uuid
from datetime import UTC, datetime
from typing import Any

from django.db import models
from django.db.models import ExpressionWrapper, Q
from django.db.models.lookups import Exact
from django.urls import reverse

from ledger.base import values
from ledger.base.reasons import Reason
from runs.models.states import (
    ALLOWED,
    DUE,
    ENDS,
    FINAL,
    MOVING,
    STATE_FOR,
    STOPPED,
    TROUBLED,
    State,
)

# Runs of these agents undo or check an entry. They are listed only when they need a person.
LEDGER_RUN_PREFIX = "ledger."
# When a run is due if only another can wake it.
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
BULKY = ("input_json", "result_json", "traceback", "record_json", "record_key")


def new_id() -> uuid.UUID:
    """A version 7 UUID: ordered by time for the indexes, and never reused after a restore."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    fraction = 0x7000 | rest * 4096 // 1_000_000  # so that a millisecond's runs keep their order
    raw = bytearray(milliseconds.to_bytes(6) + fraction.to_bytes(2) + os.urandom(8))
    raw[8] = raw[8] & 0x3F | 0x80
    return uuid.UUID(bytes=bytes(raw))


def first_id_at(moment: datetime) -> uuid.UUID:
    """Below the ID of every run made since, so a span of dates is a span of the primary key."""
    return uuid.UUID(int=max(int(moment.timestamp() * 1000), 0) << 80)


def _set_just_when(column: str, condition: Q) -> "Exact[Any]":
    """PostgreSQL parses a table's checks anew for each statement, so hot tables have few and short
    ones. That is also why their counters are not of the Positive kinds."""
    both = (Q(**{f"{column}__isnull": False}), condition)
    return Exact(*(ExpressionWrapper(each, models.BooleanField()) for each in both))


class Risk(models.TextChoices):
    SAFE = "safe", "Safe to resume"
    DOUBT = "doubt", "In doubt"
    # By a provider, by the limit on rejects, or by the agent: each needs a decision of its own.
    DECLINED = "declined", "Declined"


class RunQuerySet(models.QuerySet["Run"]):
    def listed(self) -> "RunQuerySet":
        """The newest first, and without their bulky columns."""
        shown = ~Q(agent__startswith=LEDGER_RUN_PREFIX) | Q(state__in=STOPPED)
        return self.filter(shown, range_of=None).defer(*BULKY).order_by("-pk")


class Run(models.Model):
    """One agent applied to one input. It keeps its ID through every resume."""

    id = models.UUIDField(primary_key=True, default=new_id)
    agent = models.CharField(max_length=100)
    key = models.CharField(max_length=200, blank=True)
    title = models.CharField(max_length=200)
    queue = models.CharField(max_length=50)
    input_json = models.TextField()
    snapshot = models.ForeignKey(
        "runs.Snapshot", models.PROTECT, null=True, related_name="runs", db_index=False
    )
    # A scheduled run's file, until a worker has taken its snapshot.
    file_path = models.TextField(blank=True)
    file_encoding = models.CharField(max_length=40, blank=True, default="", db_default="")
    file_choices_json = models.TextField(blank=True, default="", db_default="")
    file_last_tried = models.CharField(max_length=100, blank=True)
    # Its batches read only the records that this other run rejected.
    retry_of = models.ForeignKey(
        "self", models.PROTECT, null=True, related_name="retries", db_index=False
    )
    # Set if this is no run to a person, but a range of that run's batch, with a lease of its own.
    range_of = models.ForeignKey(
        "self", models.CASCADE, null=True, related_name="ranges", db_index=False
    )
    max_rejected_percent = models.FloatField(null=True)
    started_by = models.CharField(max_length=200, blank=True)
    for_entry = models.ForeignKey(
        "ledger.Entry",
        models.PROTECT,
        null=True,
        related_name="ledger_runs",
        db_index=False,
        db_column="errand_for_id",
    )

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    # A Reason, unless it is queued, running or has succeeded. `error` is the sentence for people.
    reason = models.CharField(max_length=20, blank=True, default="", db_default="")
    due_at = models.DateTimeField(null=True)
    # The fence: a write counts only if it names the attempt that is running now.
    attempt = models.IntegerField(default=0)
    worker = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(null=True)
    # While waiting: the action whose hold it waits on.
    held_for = models.CharField(max_length=60, blank=True)
    # A person has paused it, and it is running still, or is failed or blocked.
    pause_requested = models.BooleanField(default=False)
    # True if its pause is its parent's doing, which that parent's Resume lifts.
    paused_with_parent = models.BooleanField(null=True)
    # It doesn't begin before then, which is also its place in line. Null once it has ended.
    begins_at = models.DateTimeField(null=True)
    # The value of its agent's `one_at_a_time`.
    turn = models.CharField(max_length=200, null=True)  # noqa: DJ001
    has_turn = models.BooleanField(default=False, db_default=False)
    # A parent, or the next in line, may be waiting for it to end.
    followed = models.BooleanField(default=False, db_default=False)
    # Set in the commit that stops such a run, so that a crash just after it loses no wake-up.
    follow_up_due = models.BooleanField(default=False, db_default=False)
    # Its agent's `on_end`, for a process that ends it and lacks that agent.
    on_end = models.CharField(max_length=100, null=True)  # noqa: DJ001
    # For an `on_end` handler: the run whose end started it, which may have been pruned.
    end_of = models.UUIDField(null=True)
    # Workers lost since the run last made progress.
    crashes = models.SmallIntegerField(default=0)

    # The step in hand, or the one that it stopped at; in a batch, the record too.
    step_name = models.TextField(blank=True)
    record = models.BigIntegerField(null=True)
    record_json = models.TextField(blank=True)
    record_key = models.TextField(blank=True)
    steps_done = models.IntegerField(default=0)
    steps_total = models.IntegerField(null=True)
    # Of the batch in hand. Those done include those rejected.
    records_done = models.BigIntegerField(default=0)
    records_rejected = models.BigIntegerField(default=0)
    records_total = models.BigIntegerField(null=True)

    # What it has asked of language models.
    turns = models.BigIntegerField(default=0)
    tool_calls = models.BigIntegerField(default=0)
    tokens_in = models.BigIntegerField(default=0)
    tokens_out = models.BigIntegerField(default=0)
    # Once it has used this many tokens, it stops for a person.
    token_budget = models.BigIntegerField(null=True)
    # Where its OpenTelemetry spans belong, if it was started while tracing was on.
    trace_parent = models.TextField(null=True)  # noqa: DJ001

    result_json = models.TextField(default="null")
    error = models.TextField(blank=True)
    traceback = models.TextField(blank=True)
    # Why it last failed or blocked, in terms that the runs of one outage share.
    stage = models.CharField(max_length=100, blank=True)
    cause = models.CharField(max_length=100, blank=True)
    # Null unless it is failed or blocked now, which keeps the index of those small.
    risk = models.CharField(max_length=8, choices=Risk, null=True)  # noqa: DJ001
    bulk_resume = models.ForeignKey(
        "runs.BulkResume",
        models.SET_NULL,
        null=True,
        related_name="runs",
        db_index=False,
        db_column="recovery_id",
    )
    # A column whose name ends in _v2 shuts 0.1.0 out: see checkpoints_site/upgrade.py.
    being_pruned = models.BooleanField(default=False, db_column="being_pruned_v2")
    alert_due = models.BooleanField(default=False, db_column="alert_due_v2")

    created_at = models.DateTimeField()
    changed_at = models.DateTimeField()
    claimed_at = models.DateTimeField(null=True, db_column="claimed_at_v2")
    # The time that its checkpoints took to make.
    work_seconds = models.FloatField(default=0)

    objects = RunQuerySet.as_manager()

    class Meta:
        default_permissions = ()
        permissions = [
            ("view_dashboard", "Can see runs, nights and the ledger"),
            ("operate", "Can start, resume, pause and cancel runs"),
            ("mend", "Can correct a stopped run's input, and redo its steps"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["key", "agent"],
                condition=~Q(key="") & ~Q(state="cancelled"),
                name="run_once_per_key",
            ),
            models.UniqueConstraint(
                fields=["agent", "turn"], condition=Q(has_turn=True), name="one_run_has_the_turn"
            ),
            models.CheckConstraint(
                condition=_set_just_when("lease_until", Q(state="running")),
                name="run_leased_while_running",
            ),
            models.CheckConstraint(
                condition=_set_just_when("due_at", Q(state="queued") | Q(state="waiting")),
                name="run_due_while_queued",
            ),
        ]
        indexes = [
            models.Index(
                fields=["queue", "due_at"], condition=Q(due_at__isnull=False), name="run_due"
            ),
            models.Index(fields=["due_at"], condition=Q(state="waiting"), name="run_waiting"),
            models.Index(
                fields=["state", "title"], condition=Q(state="waiting"), name="run_waiting_by_title"
            ),
            models.Index(
                fields=["reason", "id", "agent"],
                condition=Q(state="waiting"),
                name="run_waiting_by_reason",
            ),
            models.Index(
                fields=["agent", "state", "id"],
                condition=Q(state="waiting"),
                name="run_waiting_by_agent",
            ),
            models.Index(fields=["held_for"], condition=Q(held_for__gt=""), name="run_held"),
            models.Index(
                fields=["agent", "turn", "begins_at", "id"],
                condition=Q(begins_at__isnull=False),
                name="run_in_line",
            ),
            models.Index(fields=["id"], condition=Q(follow_up_due=True), name="run_to_follow_up"),
            models.Index(fields=["state", "id"], name="run_by_state"),
            models.Index(fields=["agent", "id"], name="run_by_agent"),
            models.Index(fields=["key"], name="run_by_key"),
            models.Index(fields=["title"], condition=Q(state="cancelled"), name="run_cancelled"),
            models.Index(
                fields=["snapshot"], condition=Q(snapshot__isnull=False), name="run_by_snapshot"
            ),
            models.Index(
                fields=["agent", "stage", "risk", "cause", "state"],
                condition=Q(risk__isnull=False),
                name="run_in_trouble",
            ),
            models.Index(
                fields=["id"], condition=Q(records_total__isnull=False), name="run_of_batch"
            ),
            models.Index(
                fields=["bulk_resume"],
                condition=Q(bulk_resume__isnull=False),
                name="run_by_recovery",
            ),
            models.Index(fields=["id"], condition=Q(alert_due=True), name="run_to_alert"),
            models.Index(
                fields=["retry_of"], condition=Q(retry_of__isnull=False), name="run_by_original"
            ),
            models.Index(
                fields=["for_entry"], condition=Q(for_entry__isnull=False), name="run_by_errand"
            ),
            models.Index(
                fields=["range_of"], condition=Q(range_of__isnull=False), name="run_by_whole"
            ),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("checkpoints:run", args=[self.pk])

    @property
    def input(self) -> dict[str, Any]:
        given: dict[str, Any] = values.decode(self.input_json)
        return given

    @property
    def result(self) -> Any:
        return values.decode(self.result_json)

    @property
    def is_moving(self) -> bool:
        return self.state in MOVING

    @property
    def is_final(self) -> bool:
        return self.state in FINAL

    @property
    def is_paused(self) -> bool:
        return self.state == State.PAUSED or self.pause_requested

    @property
    def is_spread(self) -> bool:
        """It is running, but has no worker of its own: its ranges have the workers."""
        return self.lease_until == NEVER

    def is_stalled(self, now: datetime) -> bool:
        """Derived, not stored, so that it shows even when every worker is dead."""
        return self.lease_until is not None and self.lease_until < now

    def enqueue(self, now: datetime, due_at: datetime | None = None, **also: Any) -> None:
        """Like every change of state, it is for a run that the caller has locked."""
        self._move(State.QUEUED, now, due_at, reason="", **also)

    def suspend(
        self, reason: Reason, now: datetime, due_at: datetime | None = None, **also: Any
    ) -> None:
        """Makes it wait until `due_at`, or pauses it."""
        if STATE_FOR[reason] in ENDS:
            raise ValueError(f"{reason} ends a run, which only runs.engine.endings may do.")
        self._move(STATE_FOR[reason], now, due_at, reason=reason, **also)

    def record_end(self, reason: Reason, now: datetime, **also: Any) -> None:
        """For runs.engine.endings alone, which sees to all that follows from an end."""
        out_of_line = {"has_turn": False, "begins_at": None}
        self._move(STATE_FOR[reason], now, None, reason=reason, **out_of_line, **also)

    def _move(self, state: str, now: datetime, due_at: datetime | None, **also: Any) -> None:
        if (self.state, state) not in ALLOWED:
            raise ValueError(f"A run can't go from {self.state} to {state}.")
        if self.state == State.RUNNING:
            self.attempts.create(
                number=self.attempt,
                began_at=self.claimed_at or now,
                ended_at=now,
                ending=state,
                reason=also["reason"],
                steps_done=self.steps_done,
                records_done=self.records_done,
                work_seconds=self.work_seconds,
            )
        changes = {
            "state": state,
            "changed_at": now,
            "due_at": (due_at or now) if state in DUE else None,
            "worker": "",
            "lease_until": None,
            "pause_requested": self.pause_requested and state in TROUBLED,
            "held_for": "",
            "alert_due": state in TROUBLED and not self.range_of_id,
            "risk": None,
            "follow_up_due": self.follow_up_due or (self.followed and state not in MOVING),
            **also,
        }
        for name, value in changes.items():
            setattr(self, name, value)
        self.save(update_fields=list(changes))

from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models import Q

from ledger.base import values

if TYPE_CHECKING:
    from runs.models.run import Run


class Step(models.Model):
    """A named piece of a run. A plain step gets its row with its first checkpoint or failure."""

    class Kind(models.TextChoices):
        """A label is the name of the method of `run` that makes it."""

        STEP = "step", "step"
        EFFECT = "effect", "effect"
        SHARDS = "shards", "shards"
        SLEEP = "sleep", "sleep"
        WAIT = "wait", "wait"
        ASK = "ask", "ask"
        TRANSACTION = "commit", "transaction"
        CHILDREN = "runs", "children"
        CHANGED = "change", "changed"

    class State(models.TextChoices):
        STARTED = "started"
        # Its worker was killed at the deadline. The next attempt counts that as a failed try.
        OVERDUE = "overdue", "Timed out"
        WAITING = "waiting"
        FAILED = "failed"
        BLOCKED = "blocked"
        RELEASED = "released"
        DONE = "done"
        # Saved too, but the run doesn't rely on its entry, whatever that comes to say.
        REFUSED = "refused"
        GIVEN_UP = "given_up", "Undo asked for"

    # A step that is set aside passes from its run to a mending, so no replay or count can meet it.
    # Its type leaves that out, since such a step is only ever reached through `mending`.
    run: "models.ForeignKey[Run, Run]" = models.ForeignKey(  # type: ignore[assignment]
        "runs.Run", models.CASCADE, null=True, related_name="steps", db_index=False
    )
    mending = models.ForeignKey(
        "runs.Mending", models.CASCADE, null=True, related_name="steps", db_index=False
    )
    # The steps of one `run.parallel` call share this.
    parallel_call = models.BigIntegerField(null=True)
    name = models.CharField(max_length=500)
    kind = models.CharField(max_length=6, choices=Kind)
    state = models.CharField(max_length=8, choices=State)
    # The number of its last checkpoint.
    saved = models.IntegerField(default=0)
    # Failed tries: in all, and since its last checkpoint or the last Resume.
    failures = models.IntegerField(default=0)
    tries_spent = models.IntegerField(default=0)
    waits_spent = models.SmallIntegerField(db_default=0)  # those that asked for patience
    error = models.TextField(blank=True)
    # A line for the run's page, such as what a model said.
    summary = models.TextField(blank=True, db_default="")
    # What was said to a model and by it, for the conversation's page.
    transcript_json = models.TextField(null=True)  # noqa: DJ001
    entry = models.ForeignKey(
        "ledger.Entry", models.PROTECT, null=True, related_name="steps", db_index=False
    )
    # What an effect asks for, which may not be what its entry last sent. For a parallel call
    # that has failed for good: its reason and its traceback.
    request_json = models.TextField(null=True)  # noqa: DJ001
    # The refused key's generation, the shard at which rejects stopped a batch, or 1 for a halt.
    # Written only as the run fails, so a person's Resume always lies between it and going on.
    refusal_seen = models.IntegerField(null=True)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="step_once_per_run")]
        indexes = [
            models.Index(fields=["run", "id"], name="step_in_order"),
            models.Index(fields=["entry"], condition=Q(entry__isnull=False), name="step_by_entry"),
            models.Index(
                fields=["mending", "id"], condition=Q(mending__isnull=False), name="step_set_aside"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Checkpoint(models.Model):
    """What a step durably saved. Append-only: one per step, or one per shard of a batch."""

    pk = models.CompositePrimaryKey("step", "number")
    step = models.ForeignKey(Step, models.CASCADE, related_name="checkpoints", db_index=False)
    number = models.IntegerField()
    value_json = models.TextField()
    # What was logged on the way to it. See `runs.engine.step_logs`.
    log_json = models.TextField(null=True)  # noqa: DJ001
    # How long its try took. Null for a step's first, which the step's own times give.
    seconds = models.FloatField(null=True)
    created_at = models.DateTimeField()

    @property
    def value(self) -> Any:
        return values.decode(self.value_json)


class Try(models.Model):
    """A try that ended with no checkpoint. Of very many, only the first and the last are kept."""

    class Outcome(models.TextChoices):
        FAILED = "failed"
        # Its worker was stopped at the deadline, and its lines were lost.
        OVERDUE = "overdue", "Timed out"
        # To wait, or for a person. It is not counted as a failure.
        STOPPED = "stopped"

    pk = models.CompositePrimaryKey("step", "number")
    step = models.ForeignKey(Step, models.CASCADE, related_name="tries", db_index=False)
    number = models.IntegerField()
    attempt = models.IntegerField()
    outcome = models.CharField(max_length=8, choices=Outcome)
    error = models.TextField(blank=True)
    traceback = models.TextField(blank=True)
    log_json = models.TextField(null=True)  # noqa: DJ001
    seconds = models.FloatField(null=True)
    ended_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

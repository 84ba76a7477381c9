"""A run's states, and every change between them that is allowed."""

from django.db import models


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    FAILED = "failed"
    BLOCKED = "blocked"
    SUCCEEDED = "succeeded"
    CANCELLED = "cancelled"


DUE = (State.QUEUED, State.WAITING)
MOVING = (*DUE, State.RUNNING)
TROUBLED = (State.FAILED, State.BLOCKED)
STOPPED = (*TROUBLED, State.PAUSED)
FINAL = (State.SUCCEEDED, State.CANCELLED)

ALLOWED: dict[tuple[str, str], str] = {
    **{(state, State.RUNNING): "a worker claimed it" for state in DUE},
    (State.RUNNING, State.QUEUED): "it yielded, or its worker died",
    (State.RUNNING, State.WAITING): "a step will be tried again",
    (State.RUNNING, State.FAILED): "its tries are spent, or it keeps killing its worker",
    (State.RUNNING, State.BLOCKED): "going on would be a guess",
    (State.RUNNING, State.SUCCEEDED): "its agent returned",
    **{(state, State.PAUSED): "a person paused it" for state in MOVING},
    **{(state, State.QUEUED): "a person resumed it" for state in STOPPED},
    **{(state, State.CANCELLED): "a person cancelled it" for state in MOVING + STOPPED},
}

"""A run's states, the reasons for each, and every change between them that is allowed."""

from django.db import models

from ledger.base.reasons import Reason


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
ENDS = (*TROUBLED, *FINAL)

# A state that is not here has no reason.
REASONS: dict[str, set[Reason]] = {
    State.WAITING: {
        Reason.RETRY,
        Reason.PROVIDER,
        Reason.HOLD,
        Reason.SLEEP,
        Reason.SIGNAL,
        Reason.QUESTION,
        Reason.CHILDREN,
        Reason.LIMIT,
        Reason.TURN,
    },
    State.PAUSED: {Reason.PAUSED},
    State.CANCELLED: {Reason.CANCELLED},
    State.FAILED: {
        Reason.STEP_FAILED,
        Reason.TIMED_OUT,
        Reason.HALTED,
        Reason.REFUSED,
        Reason.REFUSED_FOR_GOOD,
        Reason.NOT_SENT,
        Reason.NO_ANSWER,
        Reason.TOO_MANY_REJECTS,
        Reason.OVER_BUDGET,
        Reason.CRASHED,
        Reason.AGENT_ERROR,
        Reason.BAD_INPUT,
        Reason.NOT_SET_UP,
        Reason.FILE_MISSING,
        Reason.FILE_UNREADABLE,
        Reason.RESULT_NOT_WRITTEN,
    },
    State.BLOCKED: {
        Reason.IN_DOUBT,
        Reason.RESEND_REFUSED,
        Reason.MISMATCH,
        Reason.CONTRADICTED,
        Reason.REQUEST_CHANGED,
        Reason.PROVIDER_CHANGED,
        Reason.UNDOING,
        Reason.CANNOT_UNDO,
        Reason.UNDONE,
        Reason.UNDO_CALLED_OFF,
        Reason.EFFECT_SKIPPED,
        Reason.EFFECT_RELEASED,
    },
}
STATE_FOR = {reason: state for state, reasons in REASONS.items() for reason in reasons}

ALLOWED: dict[tuple[str, str], str] = {
    **{(state, State.RUNNING): "a worker claimed it" for state in DUE},
    (State.RUNNING, State.QUEUED): "it yielded, or its worker died",
    (State.RUNNING, State.WAITING): "it can't go on yet, for one of the reasons above",
    (State.WAITING, State.QUEUED): "what it waited for has come",
    (State.RUNNING, State.FAILED): "its tries are spent, or it keeps killing its worker",
    (State.RUNNING, State.BLOCKED): "going on would be a guess",
    (State.RUNNING, State.SUCCEEDED): "its agent returned",
    **{(state, State.PAUSED): "a person paused it" for state in MOVING},
    **{(state, State.QUEUED): "a person resumed it" for state in STOPPED},
    **{(state, State.CANCELLED): "a person cancelled it" for state in MOVING + STOPPED},
}

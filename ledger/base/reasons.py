"""Why a run waits or has stopped. Code decides by these, and never by the sentence beside one.

They are stored and given to programs, so a value is never renamed. See docs/reference/reasons.md.
"""

from django.db.models import TextChoices


class Reason(TextChoices):
    # It waits.
    RETRY = "retry"
    PROVIDER = "provider"
    HOLD = "hold"
    SLEEP = "sleep"
    SIGNAL = "signal"
    QUESTION = "question"
    CHILDREN = "children"
    LIMIT = "limit"
    TURN = "turn"

    # A person has stopped it.
    PAUSED = "paused"
    CANCELLED = "cancelled"

    # It has failed.
    STEP_FAILED = "step_failed"
    TIMED_OUT = "timed_out"
    HALTED = "halted"
    REFUSED = "refused"
    REFUSED_FOR_GOOD = "refused_for_good"
    NOT_SENT = "not_sent"
    NO_ANSWER = "no_answer"
    TOO_MANY_REJECTS = "too_many_rejects"
    OVER_BUDGET = "over_budget"
    CRASHED = "crashed"
    AGENT_ERROR = "agent_error"
    BAD_INPUT = "bad_input"
    NOT_SET_UP = "not_set_up"
    FILE_MISSING = "file_missing"
    FILE_UNREADABLE = "file_unreadable"
    RESULT_NOT_WRITTEN = "result_not_written"

    # It is blocked.
    IN_DOUBT = "in_doubt"
    RESEND_REFUSED = "resend_refused"
    MISMATCH = "mismatch"
    CONTRADICTED = "contradicted"
    REQUEST_CHANGED = "request_changed"
    PROVIDER_CHANGED = "provider_changed"
    UNDOING = "undoing"
    CANNOT_UNDO = "cannot_undo"
    UNDONE = "undone"
    UNDO_CALLED_OFF = "undo_called_off"
    EFFECT_SKIPPED = "effect_skipped"
    EFFECT_RELEASED = "effect_released"

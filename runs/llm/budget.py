"""How many tokens a run may use."""

from django.conf import settings

from runs.engine import Fatal
from runs.engine.usage import Usage

RAISE_IT = "Raise it and restart the workers before you resume"


def check_tokens(usage: Usage, limit: int | None = None) -> None:
    """Call it before each request."""
    usage.check_budget()
    most = settings.CHECKPOINTS_MAX_TOKENS
    most = most if limit is None else min(limit, most)
    if usage.tokens >= most:
        name = "max_tokens" if most == limit else "CHECKPOINTS_MAX_TOKENS"
        raise Fatal(
            f"it has used {usage.tokens:,} tokens, and its limit is {most:,} ({name}). {RAISE_IT}"
        )

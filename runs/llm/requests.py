"""The model that the settings name, and one request to any model."""

from collections.abc import Awaitable
from dataclasses import asdict
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from pydantic_ai import RunUsage, exceptions
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, infer_model

from ledger.base.redaction import describe
from runs.engine import Fatal, RetryLater
from runs.engine.usage import Usage
from runs.llm.errors import TooLong, Unacceptable

# Too many requests, unavailable, and overloaded.
BUSY = (429, 503, 529)


def configured_model() -> Model:
    if not settings.CHECKPOINTS_MODEL:
        raise ImproperlyConfigured(
            "CHECKPOINTS_MODEL is not set. Set it for the workers, restart them, and resume."
        )
    return _model(
        settings.CHECKPOINTS_MODEL, settings.CHECKPOINTS_MODEL_URL, settings.CHECKPOINTS_MODEL_KEY
    )


@cache
def _model(name: str, url: str, key: str) -> Model:
    try:
        if not url:
            return without_retries(infer_model(name))
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        # Never None, or the key in OPENAI_API_KEY would be sent to this other server.
        provider = OpenAIProvider(base_url=url, api_key=key or "none")
        return without_retries(OpenAIChatModel(name.removeprefix("openai:"), provider=provider))
    except Exception as error:
        problem = describe(error).splitlines()[0]
        raise ImproperlyConfigured(f"Can't use {name} (CHECKPOINTS_MODEL): {problem}") from None


def without_retries(model: Model) -> Model:
    """An SDK's own retries would sleep in the worker. Ours wait in the database."""
    for inner in getattr(model, "models", ()):
        without_retries(inner)
    if hasattr(client := getattr(model, "client", None), "max_retries"):
        client.max_retries = 0  # type: ignore[union-attr]
    return model


async def counted(request: Awaitable[ModelResponse], usage: Usage) -> ModelResponse:
    """An answer that a FallbackModel turned down was paid for too."""
    try:
        response = await request
    except exceptions.FallbackExceptionGroup as error:
        _count([each.usage for each in error.attempts], usage)
        raise
    usage.add(turns=1)
    _count([response.usage, *(each.usage for each in response.failed_attempts or ())], usage)
    return response


def count_delegated(spent: RunUsage, usage: Usage) -> dict[str, Any]:
    """For another agent's requests. Gives what to save, so that a replay can tell the library."""
    usage.add(turns=spent.requests)
    _count([spent], usage)
    return {name: number for name, number in asdict(spent).items() if number}


def _count(billed: list[Any], usage: Usage) -> None:
    usage.add(
        tokens_in=sum(each.input_tokens for each in billed if each),
        tokens_out=sum(each.output_tokens for each in billed if each),
    )


def classified(error: Exception) -> Exception:
    """A model's error as the engine's, which says whether to wait, try again or give up."""
    if isinstance(error, exceptions.FallbackExceptionGroup):
        return _most_hopeful([classified(each) for each in error.exceptions])
    if not isinstance(error, exceptions.ModelAPIError):
        return error
    status, body = getattr(error, "status_code", 0), getattr(error, "body", None)
    said = body.get("message", body) if isinstance(body, dict) else body
    reason = f"the model answered {status}" + (f": {said}" if said else "")
    reason = reason if status else f"the model gave no answer: {describe(error)}"
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return TooLong(f"{reason} (see CHECKPOINTS_MODEL_CONTEXT)")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return Fatal(reason)
    busy = isinstance(error, exceptions.ModelRateLimitError | exceptions.ModelUnavailableError)
    if busy or status in BUSY or error.retry_after:
        return RetryLater(reason, error.retry_after or 0)
    if 400 <= status < 500 and status not in (408, 409, 425):
        return (Unacceptable if status in (400, 413, 422) else Fatal)(reason)
    return ConnectionError(reason)


def _most_hopeful(errors: list[Exception]) -> Exception:
    """One model that answers is enough, so the first that may come back decides."""
    reason = "every model failed: " + "; ".join(dict.fromkeys(map(describe, errors)))
    if waits := [each.seconds for each in errors if isinstance(each, RetryLater)]:
        return RetryLater(reason, min(waits))
    return (Fatal if all(isinstance(each, Fatal) for each in errors) else ConnectionError)(reason)

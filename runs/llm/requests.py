"""The model that the settings name, and one request to any model."""

from collections.abc import Awaitable
from functools import cache

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, infer_model

from ledger.base.redaction import describe
from runs.engine import Fatal, RetryLater
from runs.engine.usage import Usage
from runs.llm.errors import TooLong, Unacceptable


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


async def answered(request: Awaitable[ModelResponse], usage: Usage) -> ModelResponse:
    """Counts the turn, or says whether trying again can help."""
    try:
        response = await request
    except exceptions.ModelAPIError as error:
        raise _classified(error) from error
    tokens = response.usage
    usage.add(turns=1, tokens_in=tokens.input_tokens, tokens_out=tokens.output_tokens)
    return response


def _classified(error: exceptions.ModelAPIError) -> Exception:
    status, body = getattr(error, "status_code", 0), getattr(error, "body", None)
    said = body.get("message", body) if isinstance(body, dict) else body
    reason = f"the model answered {status}" + (f": {said}" if said else "")
    reason = reason if status else f"the model gave no answer: {describe(error)}"
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return TooLong(f"{reason} (see CHECKPOINTS_MODEL_CONTEXT)")
    if isinstance(error, exceptions.ModelQuotaExceededError):
        return Fatal(reason)
    if status == 429 or error.retry_after:
        return RetryLater(reason, error.retry_after or 0)
    if 400 <= status < 500 and status not in (408, 409, 425):
        return (Unacceptable if status in (400, 413, 422) else Fatal)(reason)
    return ConnectionError(reason)

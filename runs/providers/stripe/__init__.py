"""Payments and refunds through Stripe's official SDK. See docs/reference/stripe.md."""

from collections.abc import Callable
from datetime import timedelta
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action, Call, action
from runs.conf import provider_prefix
from runs.providers.stripe import payments, refunds
from runs.providers.stripe.api import connected

T = TypeVar("T")

# Stripe forgets a key after a day, but a resend doesn't rest on the key. It confirms the intent
# that the ledger saved, and Stripe never lets one intent be paid, or refunded in full, twice.
FOR_EVER = timedelta(days=36_500)
# Entries store it, so it must not change when this module moves.
IDENTITY = "runs.providers.stripe"


def stripe_action(name: str, config: dict[str, Any], **described: Any) -> Action:
    prefix, secret_key = provider_prefix(name), config["token"].strip()
    stand_in = _stand_in_address(config["url"], f"{prefix}URL")
    if find_spec("stripe") is None:
        raise ImproperlyConfigured("Stripe's SDK is missing: pip install 'checkpoints[stripe]'")
    if not secret_key:
        raise ImproperlyConfigured(f"Set {prefix}TOKEN to your Stripe secret key.")

    def through_api(operation: Callable[..., T]) -> Callable[..., T]:
        def perform(call: Call, /, *confirmation_id: str, **request: Any) -> T:
            with connected(secret_key, stand_in, call.deadline) as api:
                return operation(api, call, *confirmation_id)

        return perform

    declare = action(
        name, dedupes_for=FOR_EVER, timeout=config["timeout"], provider=IDENTITY, **described
    )
    declared = declare(through_api(payments.pay))
    declared.lookup(through_api(payments.find_payment))
    declared.undo(through_api(refunds.refund))
    declared.undo_lookup(through_api(refunds.find_refund))
    return declared


def _stand_in_address(url: str, variable: str) -> str | None:
    """None for Stripe itself. The key travels in clear to a stand-in, so only over loopback."""
    if url.lower() == "stripe://":
        return None
    try:
        parts = urlsplit(url)
        bare = url.partition("://")[2].rstrip("/") == parts.netloc and "@" not in parts.netloc
        local = ip_address(parts.hostname or "").is_loopback
        if parts.scheme == "stripe+http" and bare and local and parts.port:
            return f"http://{parts.netloc}"
    except ValueError:
        pass
    raise ImproperlyConfigured(
        f"{variable} must be stripe://, or stripe+http://127.0.0.1:PORT for a stand-in."
    )

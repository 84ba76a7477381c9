"""An action whose provider is named in the settings."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action, declare_name
from runs import conf
from runs.providers.http import http_action
from runs.providers.smtp import Compose, smtp_action
from runs.providers.stripe import stripe_action


class NoProvider(ImproperlyConfigured):
    """The action's address is not set."""


def configured_action(
    name: str, *, stripe: bool = False, mail: Compose | None = None, **described: Any
) -> Action:
    """Over HTTP, or through Stripe or SMTP where those are allowed."""
    declare_name(name, **described)  # first, so that its words count where it has no address
    prefix = conf.provider_prefix(name)
    config = settings.CHECKPOINTS_PROVIDERS.get(name) or conf.provider(name, conf.in_django())
    if not config["url"]:
        raise NoProvider(
            f"{prefix}URL is not set, so there is no {name} provider. "
            "Set it for the workers and the web server, and restart them."
        )
    try:
        url = urlsplit(config["url"])
        # A socket raises no OSError for a host such as "pay..example", so a send would be in doubt.
        (url.hostname or "").encode("idna")
        scheme = url.scheme if url.port != 0 and re.fullmatch(r"[!-~]+", config["url"]) else ""
    except ValueError:
        scheme = ""
    if not re.fullmatch(r"[ -~]*", config["token"]):
        raise ImproperlyConfigured(f"{prefix}TOKEN may hold only printable ASCII.")
    if scheme in ("http", "https") and url.hostname:
        return http_action(name, config, **described)
    if scheme in ("stripe", "stripe+http") and stripe:
        return stripe_action(name, config, **described)
    if scheme in ("smtp", "smtps") and mail and url.hostname:
        return smtp_action(name, config, mail, **described)
    others = (", or stripe://" if stripe else "") + (", smtp:// or smtps://" if mail else "")
    raise ImproperlyConfigured(f"{prefix}URL must be an address in http:// or https://{others}.")

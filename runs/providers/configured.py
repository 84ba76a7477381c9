"""The three actions of an order, each through the provider that the settings name."""

from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action
from runs.providers.http import http_action


@cache
def configured_action(name: str) -> Action:
    config, variable = settings.CHECKPOINTS_PROVIDERS[name], f"CHECKPOINTS_{name.upper()}_URL"
    if not config["url"]:
        raise ImproperlyConfigured(
            f"{variable} is not set, so there is no {name} provider. "
            "Set it for the workers, restart them, and resume."
        )
    try:
        url = urlsplit(config["url"])
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not config["url"].isascii() or " " in config["url"]:
        raise ImproperlyConfigured(f"{variable} must be an http:// or https:// address.")
    return http_action(name, config)


# Declared on import, so that the ledger can look up an entry outside any order's run.
for _name in settings.CHECKPOINTS_PROVIDERS:
    with suppress(ImproperlyConfigured):
        configured_action(_name)

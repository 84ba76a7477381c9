"""The three actions of an order, each through the provider that the settings name."""

import logging
from functools import cache
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from ledger.actions import Action
from runs.agents.fulfillment import orders, wording
from runs.providers import NoProvider, configured_action

log = logging.getLogger(__name__)

_OPTIONS: dict[str, dict[str, Any]] = {
    "payment": {"stripe": True, "amount": "amount", "wording": wording.PAYMENT},
    "reservation": {"wording": wording.RESERVATION},
    "notification": {"mail": wording.confirmation_mail, "resendable": True},
}


@cache
def order_action(name: str) -> Action:
    return configured_action(name, **_OPTIONS[name])


def faulty_settings() -> list[str]:
    """What is wrong with the providers that are set. Asking declares the sound ones."""
    faults = []
    for name in _OPTIONS:
        try:
            order_action(name)
        except NoProvider:
            continue  # this installation may take no orders
        except ImproperlyConfigured as fault:
            faults.append(str(fault))
    return faults


def warm_up() -> None:
    orders.load_checks()
    for fault in faulty_settings():
        log.warning("Orders will fail: %s", fault)


faulty_settings()  # so that the ledger can look up an entry outside any order's run

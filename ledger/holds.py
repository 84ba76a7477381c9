"""Holds: while an action is held, runs wait instead of sending it."""

from django.db import transaction
from django.urls import reverse

from ledger.actions import declared_names, description_of
from ledger.base import clock, locks
from ledger.models import AuditEvent, Entry, Hold

ALL = ""


class UnknownAction(ValueError):
    pass


def is_held(action: str) -> bool:
    """An action's own row outranks the row for all."""
    rules = Hold.objects.filter(action__in=[action, ALL]).order_by("-action")
    return bool(rules.values_list("held", flat=True).first())


@transaction.atomic
def hold(action: str, by: str) -> None:
    """A send that has already begun is not stopped."""
    check_action(action)
    locks.expire_if_idle()
    AuditEvent.record(by, f"Held {action or 'every action'}", reverse("checkpoints:holds"))
    if action == ALL:
        Hold.objects.filter(held=False).delete()
    Hold.objects.update_or_create(
        action=action, defaults={"held": True, "by": by, "at": clock.now()}
    )


@transaction.atomic
def release(action: str, by: str) -> None:
    check_action(action)
    locks.expire_if_idle()
    AuditEvent.record(by, f"Released {action or 'every action'}", reverse("checkpoints:holds"))
    if action == ALL:
        Hold.objects.all().delete()
    elif Hold.objects.filter(action=ALL).exists():
        Hold.objects.update_or_create(
            action=action, defaults={"held": False, "by": by, "at": clock.now()}
        )
    else:
        Hold.objects.filter(action=action).delete()


def summary() -> str:
    """What is held, as a sentence; or "" if nothing is."""
    rules = list(Hold.objects.order_by("action"))
    # Releasing one action while all are being released can leave an exception to nothing.
    if not any(rule.held for rule in rules):
        return ""
    names = ", ".join(rule.action for rule in rules if rule.action and rule.held)
    if rules[0].action == ALL:
        spared = ", ".join(rule.action for rule in rules if not rule.held)
        names = f"every action but {spared}" if spared else "every action"
    people = ", ".join(dict.fromkeys(rule.by for rule in rules if rule.held))
    return f"On hold: {names}, by {people}. Runs wait until it is released."


def known_actions() -> list[str]:
    return sorted(declared_names())


def label(action: str) -> str:
    """Its noun, with the name that the commands and the downloads use."""
    noun = description_of("", action).noun(action)
    return action if noun == action else f"{noun} ({action})"


def check_action(action: str) -> None:
    """A mistyped name would hold nothing, while seeming to."""
    if action == ALL or action in known_actions():
        return
    in_use = action.isprintable() and ":" not in action and Entry.objects.filter(action=action)[:1]
    if not in_use and not (action.isprintable() and Hold.objects.filter(action=action)):
        raise UnknownAction(
            f"There is no action named {action!r}; there are {', '.join(known_actions())}."
        )

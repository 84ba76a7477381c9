"""Every night's run has a key that ends in its slot, so other runs are told apart with no query."""

import re
import secrets

from runs.models import Night

_ENDS_IN_A_SLOT = re.compile(r"/\d{4}-\d\d-\d\d( \d\d:\d\d [-+]\d+)?\Z")


def key_of(night: Night) -> str:
    return f"{night.schedule.name}/{night.slot}"


def spare_key(night: Night) -> str:
    """For when another run has the usual one."""
    return f"{night.schedule.name} ({secrets.token_hex(4)})/{night.slot}"


def may_be_a_nights(key: str) -> bool:
    return bool(_ENDS_IN_A_SLOT.search(key))

"""Loads, before any worker forks, what each would otherwise load again after every crash."""

import gc
from collections.abc import Sequence
from importlib import import_module

from runs import llm
from runs.agents.fulfillment.orders import warm_up as warm_up_orders

_LATE_IMPORTS = {
    "default": ["django.db.models.sql.compiler"],
    "batch": ["email_validator", "phonenumbers.timezone", "pycountry"],
    "research": ["runs.providers.web.download", "runs.providers.web.pages"],
}


def warm_up(queues: Sequence[str]) -> None:
    llm.warm_up()
    for queue in queues:
        for module in _LATE_IMPORTS.get(queue, ()):
            import_module(module)
    if "default" in queues:
        warm_up_orders()
    gc.freeze()  # or each worker's first collection would copy all of it

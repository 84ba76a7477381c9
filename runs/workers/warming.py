"""Loads, before any worker forks, what each would otherwise load again after every crash."""

import gc
from collections.abc import Sequence
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured

from ledger.base.redaction import describe
from runs import llm
from runs.engine.agents import all_agents


def warm_up(queues: Sequence[str]) -> None:
    llm.warm_up()
    import_module("django.db.models.sql.compiler")
    for agent in list(all_agents().values()):
        if agent.warm_up and agent.queue in queues:
            try:
                agent.warm_up()
            except Exception as error:
                problem = f"The warm_up of the agent {agent.name} failed: {describe(error)}"
                raise ImproperlyConfigured(problem) from error
    gc.freeze()  # or each worker's first collection would copy all of it

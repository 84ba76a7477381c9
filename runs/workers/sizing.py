"""How many processes each queue gets, and whether the database has connections for them."""

import os
from collections.abc import Sequence

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, InterfaceError, connection

from runs.engine.agents import all_agents
from runs.engine.claims import Takes
from runs.workers.pooler import is_behind_a_pooler
from runs.workers.slots import Pool

USUAL_THREADS = 128
# In a shared process. The engine's are apart, so that no author's query holds up a checkpoint.
ENGINE_CONNECTIONS, AUTHORS_CONNECTIONS = 3, 2
# For as long as authors' code holds on to the usual ones. They are not counted in the plan.
EXTRA_CONNECTIONS = 8
# The keeper, the scheduler and the messenger.
OWN_CONNECTIONS = 3
_LIMIT = """
SELECT least(
    current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int,
    (SELECT nullif(rolconnlimit, -1) FROM pg_roles WHERE rolname = session_user),
    (SELECT nullif(datconnlimit, -1) FROM pg_database WHERE datname = current_database())
)
"""


def pools_for(queues: Sequence[str], workers: int, threads: int, others: int = 0) -> list[Pool]:
    """`others` is how many connections the web server needs."""
    agents, limit = all_agents(), _connection_limit()
    names = tuple(agents)
    threaded = tuple(name for name in names if agents[name].threaded and threads > 1 and workers)
    sharing = [queue for queue in queues if any(agents[name].queue == queue for name in threaded)]

    def needed(solo: int, shared: int) -> int:
        each = (shared + 1) * (ENGINE_CONNECTIONS + AUTHORS_CONNECTIONS)
        return OWN_CONNECTIONS + others + solo * len(queues) + each * len(sharing)

    def most_threads(queue: str) -> int:
        declared = (each.threaded for each in agents.values() if each.queue == queue)
        return min([threads, *(most for most in declared if type(most) is int)])

    # More shared processes than cores would only take memory and connections.
    shared = min(workers, max(os.cpu_count() or 1, 2))
    while limit and shared > 1 and needed(workers, shared) > limit / 2:  # leave room for others
        shared -= 1
    if limit and needed(workers, shared) > limit:
        fits = max((limit - needed(0, 1)) // len(queues), 0)
        lower = (
            f"Lower --workers to {fits} or less"
            if fits
            else "Use --workers 1 with --threads 1, which shares no process"
        )
        raise ImproperlyConfigured(
            f"With --workers {workers}, this host may need {needed(workers, shared)} connections, "
            f"and the database allows {limit}. {lower}, serve fewer queues here, or raise "
            "max_connections. To have more runs of a threaded agent at once, raise --threads."
        )
    return [
        *(
            Pool(Takes(queue, names, threaded if queue in sharing else ()), workers)
            for queue in queues
        ),
        *(
            Pool(Takes(queue, names, threaded, shared=True), shared, most_threads(queue))
            for queue in sharing
        ),
    ]


def _connection_limit() -> int | None:
    """None if there is none that binds us, or the database can't be asked just now."""
    if connection.vendor != "postgresql":
        return None
    try:
        if is_behind_a_pooler(connection):  # which takes far more clients
            return None
        with connection.cursor() as cursor:
            cursor.execute(_LIMIT)
            return int(cursor.fetchone()[0])
    except (DatabaseError, InterfaceError):
        return None

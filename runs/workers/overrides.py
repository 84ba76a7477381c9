"""Overrides the project's settings that don't suit workers, in the supervisor's processes alone.

The project's web servers and its own `qcluster` are other processes, and keep theirs.
"""

import logging

from django.db import connection, connections

from runs.conf import POSTGRES_OPTIONS, SQLITE_OPTIONS


def override_settings() -> None:
    _own_connections()
    logging.getLogger("django-q").setLevel(logging.ERROR)  # or it logs each wake-up


def _own_connections() -> None:
    connections.close_all()
    for each in connections.all():
        if each.settings_dict["OPTIONS"].get("pool"):  # its threads and sockets can't cross a fork
            each.close_pool()  # type: ignore[attr-defined]
            del each.settings_dict["OPTIONS"]["pool"]
    config = connection.settings_dict
    # With Django's default, each look for a wake-up would open a new connection.
    config.update(CONN_MAX_AGE=config["CONN_MAX_AGE"] or 600, CONN_HEALTH_CHECKS=True)
    usual = SQLITE_OPTIONS if connection.vendor == "sqlite" else POSTGRES_OPTIONS
    options = config["OPTIONS"] = usual | config["OPTIONS"]
    if connection.vendor == "sqlite" and options["init_command"] != SQLITE_OPTIONS["init_command"]:
        # With synchronous=NORMAL, a power cut could forget an intent whose effect had been sent.
        options["init_command"] += f"; {SQLITE_OPTIONS['init_command']}"

from contextlib import contextmanager

from django.db import DatabaseError, InterfaceError, connection


@contextmanager
def through_an_outage():
    try:
        yield
    except (DatabaseError, InterfaceError):
        connection.close()

from contextlib import contextmanager

from django.db import DatabaseError, IntegrityError, InterfaceError, ProgrammingError, connection


@contextmanager
def through_an_outage():
    try:
        yield
    except (IntegrityError, ProgrammingError):  # no outage explains these
        raise
    except (DatabaseError, InterfaceError):
        connection.close()

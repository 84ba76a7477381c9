import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def at_once(count, function):
    """Calls `function` from several threads, each on its own connection. An error is a result."""
    barrier = threading.Barrier(count, timeout=20)

    def call(_):
        connection.ensure_connection()
        barrier.wait()
        try:
            return function()
        except Exception as error:
            return error
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(call, range(count)))

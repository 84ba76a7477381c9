"""One time limit for a whole fetch. A socket's own timeout starts again with every byte."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runs.providers.web.errors import Down


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def missed(self) -> Down:
        unit = "second" if self._seconds == 1 else "seconds"
        return Down(f"the page timed out after {self._seconds:g} {unit}")

    def remaining(self) -> float:
        """The seconds left. Raises Down if there are none."""
        if (seconds := self._end - time.monotonic()) <= 0:
            raise self.missed()
        return seconds

    @contextmanager
    def queued_for(self, places: threading.Semaphore) -> Iterator[None]:
        """Takes one. The wait for it is other pages' doing, and so it doesn't count."""
        began = time.monotonic()
        with places:
            self._end += time.monotonic() - began
            yield

    @contextmanager
    def watching(self, sock: socket.socket) -> Iterator[None]:
        """Hang up when time runs out, and raise Down whatever the reader made of that."""
        hung_up = threading.Event()

        def hang_up() -> None:
            hung_up.set()
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

        # TLS takes the original socket over; a duplicate still reaches the same connection.
        with sock.dup() as duplicate:
            timer = threading.Timer(self.remaining(), hang_up)
            timer.daemon = True
            timer.start()
            try:
                yield
            except Exception:
                if not hung_up.is_set():
                    raise
            finally:
                timer.cancel()
                timer.join()
        if hung_up.is_set():
            raise self.missed()

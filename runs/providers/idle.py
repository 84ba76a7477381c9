"""Connections between one call and the next."""

import os
import time
from collections import defaultdict, deque
from collections.abc import Hashable
from contextlib import suppress
from typing import Generic, Protocol, TypeVar

# Well short of the two seconds or more for which servers keep one, so their close is not raced.
KEPT_SECONDS = 1.0


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Idle(Generic[T]):
    """Whoever takes one has it alone. It needs no lock, since a deque's pops are atomic."""

    def __init__(self) -> None:
        self._kept: defaultdict[Hashable, deque[tuple[float, T]]] = defaultdict(deque)
        os.register_at_fork(after_in_child=self._forget)

    def take(self, address: Hashable) -> T | None:
        """The one that was used last, if that was a moment ago."""
        kept, oldest = self._kept[address], time.monotonic() - KEPT_SECONDS
        with suppress(IndexError):
            while kept[0][0] <= oldest:
                kept.popleft()[1].close()
            since, found = kept.pop()
            if since > oldest:
                return found
            found.close()
        return None

    def keep(self, address: Hashable, connection: T) -> None:
        self._kept[address].append((time.monotonic(), connection))

    def _forget(self) -> None:
        """A child that shared its parent's connection could read the parent's answer."""
        self._kept = defaultdict(deque)

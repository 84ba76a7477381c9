"""What a step's code logs, held in memory until its checkpoint or its failure is committed."""

import json
import logging
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from itertools import islice
from typing import Any, NamedTuple

from ledger.base.redaction import describe, safe_text
from runs.logs import is_the_engines

# Of a long log, this much is kept from each end.
END_LINES, END_CHARACTERS = 100, 12_000
LINE_CHARACTERS = 4000
# Redaction is slow, so it waits until a line is sure to be kept, unless the line is this long.
_RAW_CHARACTERS = 3 * LINE_CHARACTERS

_current: ContextVar["StepLog | None"] = ContextVar("step_log", default=None)


class Line(NamedTuple):
    at: float
    level: str
    logger: str
    text: str
    length: int  # of the text as it was logged

    @property
    def is_cut(self) -> bool:
        return len(self.text) > LINE_CHARACTERS or self.length > _RAW_CHARACTERS


class StepLog:
    """It takes no lock, since a signal handler or a forked child may log too."""

    def __init__(self) -> None:
        self.count = 0
        self.has_the_process = False
        self._first: list[Line] = []
        self._last: deque[Line] = deque(maxlen=END_LINES)

    def __enter__(self) -> None:
        """Takes what is logged in this context."""
        self.has_the_process = threading.current_thread() is threading.main_thread()
        _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.set(None)

    def add(self, line: Line) -> None:
        self.count += 1
        if len(self._first) < END_LINES:
            self._first.append(line)
        else:
            self._last.append(line)

    def clear(self) -> None:
        self.count = 0
        self._first.clear()
        self._last.clear()

    def to_json(self) -> str | None:
        """Redacted and capped. A number among the lines is how many were left out there."""
        if not self._first:
            return None
        lines = self._first + list(self._last.copy())
        first = _as_many_as_fit(lines)
        last = _as_many_as_fit(reversed(lines[len(first) :]))
        left_out = self.count - len(first) - len(last)
        kept = [*first, *([left_out] if left_out > 0 else []), *reversed(last)]
        return json.dumps(kept, ensure_ascii=False, separators=(",", ":"))


def read(log_json: str | None) -> list[Line | int]:
    return [each if isinstance(each, int) else Line(*each) for each in json.loads(log_json or "[]")]


def _as_many_as_fit(lines: Iterable[Line]) -> list[Line]:
    kept, room = [], END_CHARACTERS
    for at, level, logger, text, length in islice(lines, END_LINES):
        text = safe_text(text, LINE_CHARACTERS)
        line = Line(round(at, 3), _safe_name(level), _safe_name(logger), text, length)
        if (room := room - len(text) - len(line.level) - len(line.logger)) < 0:
            break
        kept.append(line)
    return kept


@lru_cache(maxsize=256)
def _safe_name(name: str) -> str:
    return safe_text(name, 100)


def _line_of(record: logging.LogRecord) -> Line:
    """It is formatted at once, since its arguments may change."""
    try:
        text = record.getMessage()
    except Exception as error:
        text = f"The message at {record.filename}:{record.lineno} is faulty: {describe(error)}"
    if record.exc_text:
        text += f"\n{record.exc_text}"
    elif record.exc_info:
        text += f"\n{logging.Formatter().formatException(record.exc_info)}"
    if record.stack_info:
        text += f"\n{record.stack_info}"
    held = text if len(text) <= _RAW_CHARACTERS else safe_text(text, LINE_CHARACTERS)
    return Line(record.created, str(record.levelname), str(record.name), held, len(text))


def _log_here() -> StepLog | None:
    if log := _current.get():
        return log
    of_the_thread = getattr(threading.current_thread(), "_checkpoints_log", None)
    return of_the_thread() if of_the_thread else None


@cache
def install() -> None:
    """Wraps two methods of the standard library, once in each process that runs an agent.

    A handler of ours would silence `lastResort` and `basicConfig`, be removed by `dictConfig`, and
    miss loggers that don't propagate. A record factory would see lines before a project's filters.
    """
    call_handlers, start = logging.Logger.callHandlers, threading.Thread.start

    @wraps(call_handlers)
    def call_handlers_and_keep(logger: logging.Logger, record: logging.LogRecord) -> None:
        try:
            call_handlers(logger, record)
        finally:
            if (log := _log_here()) and not is_the_engines(logger):
                with suppress(Exception):  # a log must never fail its step
                    log.add(_line_of(record))

    @wraps(start)
    def start_for_this_step(thread: threading.Thread) -> None:
        # Where steps run side by side, a pool's thread may go on to work for any of them.
        if (log := _log_here()) and log.has_the_process:
            vars(thread).setdefault("_checkpoints_log", weakref.ref(log))  # it may outlive the step
        start(thread)

    # A handler such as Loguru's finds who logged by skipping the frames that are in `logging`.
    wrapper: Any = call_handlers_and_keep
    wrapper.__code__ = wrapper.__code__.replace(
        co_filename=logging.Logger.handle.__code__.co_filename
    )
    logging.Logger.callHandlers = call_handlers_and_keep  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_for_this_step  # type: ignore[method-assign,assignment]

"""Log lines that name the run, attempt and step which they come from, as text or as JSON."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from ledger.base.redaction import redact

_work: ContextVar[dict[str, Any]] = ContextVar("work")
# An attempt on the main thread has the process to itself, so any thread's line is about it.
_work_of_the_process: list[dict[str, Any]] = [{}]


@contextmanager
def working_on(work: dict[str, Any]) -> Iterator[None]:
    """Lines that are logged meanwhile name `work`, as it stands when each is logged."""
    alone = threading.current_thread() is threading.main_thread()
    token = _work.set(work)
    if alone:
        _work_of_the_process.append(work)
    try:
        yield
    finally:
        _work.reset(token)
        if alone:
            _work_of_the_process.pop()


def get_logger(name: str) -> logging.Logger:
    """Its records hold no secret, whichever handlers the project has."""
    logger = logging.getLogger(name)
    logger.addFilter(_redacted)
    return logger


def is_the_engines(logger: logging.Logger) -> bool:
    return _redacted in logger.filters


def _redacted(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    if where := getattr(record, "about", None):  # a step's name may hold an address
        record.about = {
            name: redact(part) if isinstance(part, str) else part for name, part in where.items()
        }
    if record.exc_info:
        record.exc_text = redact(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    return True


def about(record: logging.LogRecord) -> dict[str, Any]:
    found = {**_work.get(_work_of_the_process[-1]), **getattr(record, "about", {})}
    return {name: value for name, value in found.items() if value}


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        where = " ".join(f"{name}={json.dumps(value)}" for name, value in about(record).items())
        # Indented, so that a user's text can't pass for a line of its own.
        message = redact(super().format(record)).replace("\r", "\\r").replace("\n", "\n  ")
        head = f"{self.formatTime(record)} {record.levelname}" + (f" [{where}]" if where else "")
        return f"{redact(head)} {message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname,
            "logger": record.name,
            **about(record),
            "message": record.getMessage(),
        }
        if trace := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            line["traceback"] = trace
        return json.dumps(
            {name: redact(part) if isinstance(part, str) else part for name, part in line.items()}
        )

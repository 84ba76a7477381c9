"""Log lines that name the run, attempt and step which they come from, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

from ledger.base.redaction import redact

# A worker has one run at a time, whichever of its threads is logging.
working_on: dict[str, Any] = {}


def get_logger(name: str) -> logging.Logger:
    """Its records hold no secret, whichever handlers the project has."""
    logger = logging.getLogger(name)
    logger.addFilter(_redacted)
    return logger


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
    found = {**working_on, **getattr(record, "about", {})}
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

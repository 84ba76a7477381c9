"""Streams records out of CSV, xlsx and JSON Lines files as people really save them."""

from .choices import LEAVE_ALONE, NO_HEADER, Choices
from .encoding import check_encoding
from .opening import open_records
from .records import BadRecord, MissingFile, Records, Undecodable, UnreadableFile

__all__ = [
    "LEAVE_ALONE",
    "NO_HEADER",
    "BadRecord",
    "Choices",
    "MissingFile",
    "Records",
    "Undecodable",
    "UnreadableFile",
    "check_encoding",
    "open_records",
]

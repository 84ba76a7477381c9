"""Streams records out of CSV, xlsx and JSON Lines files as people really save them."""

from .choices import LAST_HEADER_ROW, LEAVE_ALONE, Choices
from .encoding import check_encoding
from .layout import Layout
from .opening import open_records
from .records import BadRecord, MissingFile, Records, UnclearHeader, Undecodable, UnreadableFile
from .sheets import sheets_in
from .workbook import UnclearSheet

__all__ = [
    "LAST_HEADER_ROW",
    "LEAVE_ALONE",
    "BadRecord",
    "Choices",
    "Layout",
    "MissingFile",
    "Records",
    "UnclearHeader",
    "UnclearSheet",
    "Undecodable",
    "UnreadableFile",
    "check_encoding",
    "open_records",
    "sheets_in",
]

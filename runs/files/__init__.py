"""Streams records out of CSV, xlsx and JSON Lines files as people really save them."""

from .opening import open_records
from .records import BadRecord, Records, UnreadableFile

__all__ = ["BadRecord", "Records", "UnreadableFile", "open_records"]

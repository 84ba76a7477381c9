"""Schedules, and what becomes of each of their firings. See docs/reference/nights.md."""

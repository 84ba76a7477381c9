"""Schedules, and what becomes of each of their firings. See docs/nights.md."""

"""A crash test for your own agents. See docs/reference/testing.md."""

from runs.testing.crashing import CrashTestFailed, crash_test

__all__ = ["CrashTestFailed", "crash_test"]

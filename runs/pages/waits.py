"""The pages of what a run waits for: its signals and its children."""

from runs.pages.children import children
from runs.pages.signals import signals

__all__ = ["children", "signals"]

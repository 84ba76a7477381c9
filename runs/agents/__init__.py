"""The built-in agents. They use only what the manual offers to yours."""

from runs.agents import enrichment, fulfillment, research

__all__ = ["enrichment", "fulfillment", "research"]

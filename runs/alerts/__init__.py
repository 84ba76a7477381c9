"""Waking a person only when one is needed. See docs/reference/alerts.md."""

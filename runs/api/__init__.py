"""The JSON API, and what monitors read. See docs/reference/api.md."""

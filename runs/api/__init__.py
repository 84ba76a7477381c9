"""The JSON API, and what monitors read. See docs/api.md."""

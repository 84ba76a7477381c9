"""Runs that wait as rows. See "Waiting" in docs/architecture.md for why no wake-up is lost."""

"""Runs that wait as rows. docs/explanation/architecture.md says why no wake-up is lost."""

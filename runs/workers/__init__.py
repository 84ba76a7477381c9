"""The processes that execute runs, and all that touches django-q2.

See docs/explanation/architecture.md.
"""

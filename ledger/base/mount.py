"""Stored paths leave out the prefix that the pages are included under, so they outlive it."""

from django.urls import reverse


def unmounted(path: str) -> str:
    return path and "/" + path.removeprefix(reverse("checkpoints:home"))


def mounted(stored: str) -> str:
    return reverse("checkpoints:home") + stored.removeprefix("/")

"""What a run has asked of language models."""

from typing import Any

from django.urls import URLPattern

from runs.models import Run

urlpatterns: list[URLPattern] = []


def conversation_part(run: Run) -> dict[str, Any]:
    return {}

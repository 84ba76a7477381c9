"""What a run has asked of language models."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from ledger.base import clock
from ledger.pages.access import VIEW, allow
from ledger.pages.paging import Page, page_of
from ledger.pages.rendering import render
from runs.models import Run
from runs.pages.step_notes import step_notes
from runs.status import conversation
from runs.status.motion import moves_soon
from runs.status.run import run_status

# Fewer than other pages have, since a step may hold a long transcript.
STEPS_A_PAGE = 20


@allow(get=VIEW)
def conversation_page(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    found = page_of(
        request, conversation.steps_of_conversation(run).only("run"), newest_first=False
    )
    ids = [step.pk for step in found.rows[:STEPS_A_PAGE]]
    passages = conversation.passages(run, ids)
    page = Page(passages, found.is_first, ids[-1] if len(found.rows) > STEPS_A_PAGE else None)
    notes = step_notes(run, [each.step for each in passages])
    context = {
        "run": run,
        "status": run_status(run),
        "page": page,
        "rows": [(each, note) for each, (_, note) in zip(passages, notes, strict=True)],
        "has_old_turns": any(each.is_old for each in passages),
        "turns_set_aside": conversation.turns_set_aside(run),
        "moving": not page.next_after and moves_soon(run, clock.now()),
    }
    return render(request, "checkpoints/runs/conversation.html", context)


def conversation_part(run: Run) -> dict[str, Any]:
    return {
        "has_conversation": conversation.has_conversation(run),
        "tokens_used": run.tokens_in + run.tokens_out,
    }

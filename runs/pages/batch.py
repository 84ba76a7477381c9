"""A batch's downloads and its rejects."""

from collections.abc import Iterator
from itertools import chain
from uuid import UUID

from django.db.models.functions import Left
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from ledger.base import clock
from ledger.pages.access import OPERATE, VIEW, allow, author
from ledger.pages.paging import page_of
from ledger.pages.rendering import render
from ledger.pages.submissions import refuse
from runs.engine import InvalidInput
from runs.engine.batches.choosing import for_the_mended_file
from runs.engine.batches.outputs import FORMATS, Export
from runs.engine.batches.parts import parts_of, with_places
from runs.engine.errors import NotPossible
from runs.files import Choices
from runs.models import Rejection, Run, State, Step
from runs.operations import control
from runs.status.motion import moves_soon


@allow(get=VIEW)
def download(request: HttpRequest, run_id: UUID, which: str, form: str) -> StreamingHttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None, being_pruned=False)
    if form not in FORMATS:
        raise Http404
    export = Export(run, rejected=which == "rejects", step=request.GET.get("step"))
    partial = "" if run.state == State.SUCCEEDED else "-partial"
    name = f"{slugify(run.title.replace('.', ' '))[:80]}-{which}{partial}.{form}".lstrip("-")
    mark = [b"\xef\xbb\xbf"] if form == "csv" else []  # without it, Excel misreads UTF-8
    return StreamingHttpResponse(
        _in_blocks(chain(mark, export.written_as(form))),
        content_type=FORMATS[form],
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


@allow(get=VIEW)
def rejects(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    batches = list(run.steps.filter(kind=Step.Kind.SHARDS).order_by("-pk"))
    step = next((each for each in batches if request.GET.get("step") in (None, each.name)), None)
    parts = parts_of(step) if step else []
    rows, by = Rejection.objects.filter(step__in=parts).defer("record_json"), "number"
    if len(parts) > 1:
        rows, by = with_places(rows), "place"
    choices = Choices.from_stored(run.snapshot.choices_json) if run.snapshot else Choices()
    context = {
        "run": run,
        "step": step,
        "advice": for_the_mended_file(choices),
        "batches": batches,
        "moving": moves_soon(run, clock.now()),
        "page": page_of(
            request, rows.annotate(text=Left("record_json", 300)), newest_first=False, by=by
        ),
        "retry": run.retries.exclude(state=State.CANCELLED).first(),
    }
    return render(request, "checkpoints/runs/rejects.html", context)


@allow(post=OPERATE)
def retry_rejects(request: HttpRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run, pk=run_id, range_of=None)
    try:
        return redirect(control.retry_rejects(run.pk, author(request)))
    except (NotPossible, InvalidInput) as refusal:
        refuse(request, refusal)
        return redirect(run)


def _in_blocks(parts: Iterator[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for part in parts:
        block += part
        if len(block) >= 65536:
            yield bytes(block)
            block.clear()
    yield bytes(block)

"""The download of the records to mend."""

from uuid import UUID

from django.http import HttpRequest, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from ledger.pages.access import VIEW, allow
from runs.engine.batches.mending import RecordsToMend
from runs.engine.batches.outputs import FORMATS
from runs.models import Run


@allow(get=VIEW)
def download(request: HttpRequest, run_id: UUID) -> StreamingHttpResponse:
    run = get_object_or_404(
        Run, pk=run_id, range_of=None, being_pruned=False, snapshot__isnull=False
    )
    records = RecordsToMend(run, request.GET.get("step"))
    form = records.best_format()
    name = f"{slugify(records.upload.name.partition('.')[0])[:80]}-to-mend.{form}".lstrip("-")
    return StreamingHttpResponse(
        records.written_as(form),
        content_type=FORMATS[form],
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )

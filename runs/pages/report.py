"""A run's report, on its page and as a download."""

from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.safestring import SafeString

from ledger.base.values import storable
from ledger.pages.access import VIEW, allow
from runs.models import Run

SHOWN_CHARACTERS = 30_000


def report_in(result: Any) -> str:
    found = result.get("report") if isinstance(result, dict) else None
    return storable(found) if isinstance(found, str) else ""


def as_html(report: str) -> SafeString:
    """No HTML and no images, and a link always shows the web address that it leads to."""
    from markdown_it import MarkdownIt

    reader = MarkdownIt("zero").enable(
        ["heading", "list", "blockquote", "emphasis", "backticks", "escape", "autolink", "fence"]
    )
    reader.validateLink = lambda url: url.startswith(("http://", "https://"))  # type: ignore[method-assign]
    if len(report) > SHOWN_CHARACTERS:
        report = report[:SHOWN_CHARACTERS] + "…\n\n*The download has the rest.*"
    tokens = reader.parse(report)
    for token in tokens:
        if token.type.startswith("heading"):  # under the page's own two levels
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
    return SafeString(reader.renderer.render(tokens, reader.options, {}))


@allow(get=VIEW)
def download(request: HttpRequest, run_id: UUID) -> HttpResponse:
    report = report_in(get_object_or_404(Run, pk=run_id, range_of=None).result)
    if not report:
        raise Http404
    headers = {"Content-Disposition": 'attachment; filename="report.md"'}
    return HttpResponse(report, content_type="text/markdown; charset=utf-8", headers=headers)

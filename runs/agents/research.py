"""Fetches each source, then writes a report. A crash after nine sources resumes at the tenth."""

import re
from typing import Annotated, Any

from django.conf import settings
from pydantic import AfterValidator, Field

from runs.agents.report import write_report
from runs.engine import Fatal, RunContext, agent
from runs.providers import web


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://\S+", url):
        raise ValueError("must start with http:// or https:// and hold no spaces")
    return url


Question = Annotated[str, Field(pattern=r"\S", max_length=2000)]
Url = Annotated[str, Field(max_length=4000), AfterValidator(_web_address)]
Sources = Annotated[list[Url], Field(min_length=1, max_length=2000)]


@agent(
    "research",
    queue="research",
    title="Research: {question}",
    steps=lambda sources, **_: len(set(sources)) + 1,
)
def research(run: RunContext, question: Question, sources: Sources) -> dict[str, Any]:
    """Reads web pages and PDFs, and writes a report on a question that cites them."""
    pages = [
        run.step(f"source {number}", read, url, timeout=90)
        for number, url in enumerate(dict.fromkeys(sources), 1)
    ]
    if all("error" in page for page in pages):
        raise Fatal(f"No source could be read. {pages[0]['url']}: {pages[0]['error']}")
    return {"report": run.step("report", write_report, question, pages)}


def read(url: str) -> dict[str, str]:
    """A source that is gone is a finding, and is saved. One that is down raises, and is retried."""
    try:
        return web.fetch(url, allow=settings.CHECKPOINTS_FETCH_ALLOW)
    except web.Gone as gone:
        return {"url": url, "error": str(gone)}
    except web.NotAllowed as refusal:
        raise Fatal(str(refusal)) from None

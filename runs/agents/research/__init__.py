"""Fetches each source, then writes a report. A crash after nine sources resumes at the tenth."""

import re
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from pydantic import AfterValidator, Field

from runs.agents.research.report import write_report
from runs.agents.research.synthesis import synthesise
from runs.engine import Fatal, RunContext, agent
from runs.providers import web


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://\S+", url) or not url.isprintable():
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
    step_noun=("fetch", "fetches"),
    warm_up=web.warm_up,
    threaded=8,  # reading a PDF keeps a core busy, and a model takes few calls at once
)
def research(run: RunContext, question: Question, sources: Sources) -> dict[str, Any]:
    """Reads web pages and PDFs, and writes a report on a question that cites them."""
    pages = read_all(run, list(dict.fromkeys(sources)))
    synthesis = synthesise(run, question, pages)  # None with no model
    return {"report": run.step("report", write_report, question, pages, synthesis)}


def read_all(run: RunContext, urls: list[str], again: int = 0) -> list[dict[str, str]]:
    """A source that is gone, or still down when its tries are spent, is saved as not read."""
    pages = [
        run.step(
            f"source {number}{f', reading {again + 1}' if again else ''}: {url}"[:500],
            read,
            url,
            timeout=90,
            fallback=partial(not_read, url),
        )
        for number, url in enumerate(urls, 1)
    ]
    if any("error" not in page for page in pages):
        return pages
    why = f"no source could be read, and Resume fetches each again. {urls[0]}: {pages[0]['error']}"
    run.halt(f"reading {again + 1}", why)
    return read_all(run, urls, again + 1)  # after a Resume


def read(url: str) -> dict[str, str]:
    try:
        return web.fetch(url, allow=settings.CHECKPOINTS_FETCH_ALLOW)
    except (web.Gone, web.NotAllowed) as error:  # no retry can help
        raise Fatal(str(error)) from None


def not_read(url: str, error: BaseException) -> dict[str, str]:
    return {"url": url, "error": str(error)}

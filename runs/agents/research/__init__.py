"""Fetches the sources, from several hosts at once, and then writes a report.

Each host's are read one at a time, so a crash after nine of them resumes at the tenth.
"""

import re
import threading
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from pydantic import AfterValidator, Field

from runs.agents.research.hosts import one_from_each_host
from runs.agents.research.report import write_report
from runs.agents.research.synthesis import synthesise
from runs.engine import Fatal, RetryLater, RunContext, agent
from runs.providers import web

# For a run, and for all the runs of a process together, since each page may take 20 MB.
AT_ONCE = 16
_fetching = threading.Semaphore(AT_ONCE)


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://\S+", url) or not url.isprintable():
        raise ValueError("must start with http:// or https:// and hold no spaces")
    return url


def _login_hidden(url: str) -> str:
    """Such a source is never fetched, and its password must stay out of steps and reports."""
    return re.sub(r"^(https?://)[^/?#]*@", r"\1redacted@", url)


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
    pages = read_all(run, list(dict.fromkeys(map(_login_hidden, sources))))
    synthesis = synthesise(run, question, pages)  # None with no model
    return {"report": run.step("report", write_report, question, pages, synthesis)}


def read_all(run: RunContext, urls: list[str], again: int = 0) -> list[dict[str, str]]:
    """A source that is gone, or still down when its tries are spent, is saved as not read."""
    reading = f", reading {again + 1}" if again else ""
    steps = {f"source {number}{reading}: {url}"[:500]: url for number, url in enumerate(urls, 1)}
    saved: dict[str, dict[str, str]] = {}
    for names in one_from_each_host(steps):
        saved |= run.parallel(
            {name: partial(read, steps[name]) for name in names},
            concurrency=AT_ONCE,
            timeout=300,  # a fetch gets 30 s, but may first wait for those of seven other runs
            fallback=lambda name, error: {"url": steps[name], "error": str(error)},
        )
    pages = [saved[name] for name in steps]
    if any("error" not in page for page in pages):
        return pages
    why = f"no source could be read, and Resume fetches each again. {urls[0]}: {pages[0]['error']}"
    run.halt(f"reading {again + 1}", why)
    return read_all(run, urls, again + 1)  # after a Resume


def read(url: str) -> dict[str, str]:
    try:
        with _fetching:
            return web.fetch(url, allow=settings.CHECKPOINTS_FETCH_ALLOW, outline=True)
    except (web.Gone, web.NotAllowed) as error:  # no retry can help
        raise Fatal(str(error)) from None
    except web.Busy as error:  # a few waits, and not days of them, since the report can do without
        raise RetryLater(str(error), error.retry_after or 0) from None

"""Reads the title and text of a web page, a PDF or a text file."""

import threading
from collections.abc import Sequence

from runs.providers.web.deadline import Deadline
from runs.providers.web.errors import Busy, Down, Gone, NotAllowed
from runs.providers.web.outline import Kind, Line, lines_of

__all__ = ["Busy", "Down", "Gone", "Kind", "Line", "NotAllowed", "fetch", "lines_of", "warm_up"]

# Parsing takes a core and many times the page's size. With more at once, each would only be slower.
_parsing = threading.Semaphore(2)


def fetch(
    url: str, *, allow: Sequence[str] = (), seconds: float = 30, outline: bool = False
) -> dict[str, str]:
    """Return the url as given, its title and its text, or raise Gone, Down or NotAllowed.

    Each hop gets one request, so retrying is the caller's decision. `allow` lists the hosts,
    addresses and networks that may be fetched although they are not public. With `outline`,
    the result also holds what `lines_of` needs.
    """
    # Every command imports this package; only one that fetches should pay for urllib3.
    from runs.providers.web.documents import read_document
    from runs.providers.web.download import download

    deadline = Deadline(seconds)
    body = download(url, allow, deadline)
    with deadline.queued_for(_parsing):
        document = read_document(body, deadline)
    source = {"url": url, "title": document.title, "text": document.text}
    layout = {"outline": document.outline, "pages": document.pages} if outline else {}
    return source | {name: value for name, value in layout.items() if value}


def warm_up() -> None:
    """Loads now what the first fetch would."""
    from runs.providers.web import download, pages  # noqa: F401

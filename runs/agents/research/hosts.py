"""Orders the sources so that no host is asked for two at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from urllib.parse import urlsplit


def one_from_each_host(urls: Mapping[str, str]) -> Iterator[list[str]]:
    """The names of each host's first URL, then those of each host's second, and so on."""
    by_host = defaultdict(list)
    for name, url in urls.items():
        by_host[_host(url)].append(name)
    for names in zip_longest(*by_host.values()):
        yield [name for name in names if name is not None]


def _host(url: str) -> str:
    """Whatever its scheme, port or case."""
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:  # its fetch will say what is wrong
        return ""

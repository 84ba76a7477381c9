"""How often research quotes the answer among its first three extracts.

The questions are in answers.toml. Their sources are the manuals that Debian's packages
postgresql-doc-15 and python3.11-doc install, which this serves on loopback.
"""

import re
import sys
import threading
import tomllib
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from runs.agents.research.report import write_report
from runs.providers import web
from tests.benchmarks.measuring import report_figure

DOCS = Path("/usr/share/doc")
PACKAGES = {"postgresql": "postgresql-doc-15", "python": "python3.11-doc"}
SETS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def sources_of(questions):
    with serving(DOCS / PACKAGES[questions["manual"]] / "html") as host:
        urls = [f"http://{host}/{page}.html" for page in questions["pages"]]
        return [web.fetch(url, allow=[host], outline=True) for url in urls]


def words(text):
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def place_of_answer(question, pages, report):
    """Which extract first answers it, counted from 1, or None."""
    extracts = re.findall(r'^> "(.*)" \[(\d+)\]$', report, re.MULTILINE)
    for place, (quoted, number) in enumerate(extracts, 1):
        is_said = any(words(answer) in words(quoted) for answer in question["answers"])
        if is_said and pages[int(number) - 1] == question["page"]:
            return place
    return None


def main():
    if missing := [name for name in PACKAGES.values() if not (DOCS / name / "html").is_dir()]:
        sys.exit(f"Install the manuals first: apt-get install {' '.join(missing)}")
    halves = {"tuning": [], "held out": []}
    for questions in SETS.values():
        sources = sources_of(questions)
        for question in questions["questions"]:
            report = write_report(question["ask"], sources)
            halves[question["half"]].append(place_of_answer(question, questions["pages"], report))
    for half, places in {**halves, "all": [*halves["tuning"], *halves["held out"]]}.items():
        first, three, shown = (sum(0 < (at or 0) <= most for at in places) for most in (1, 3, 8))
        what = f"{half}, {three} of {len(places)} in three ({first} first, {shown} in eight)"
        report_figure(what, 100 * three / len(places), "%", at_least=80)

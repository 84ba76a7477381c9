"""Scores passages against one phrase at a time, by the BM25 of SQLite's full-text search."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache

from runs.agents.research.passages import Passage, name_of
from runs.agents.research.terms import terms_of

# What a match is worth in a passage's text, in the name of what it defines, and in its labels.
_WEIGHTS = (0.6, 4, 0.5)
# Rows are filled up to this many terms. Otherwise a heading would beat the text beneath it.
_SHORTEST = 30
# FTS5 gives no weight to a term that half of the rows hold, as the subject of a short page does.
_BLANK_ROWS = 100

# From a query in FTS5's syntax to the position and score of each passage that matches it.
Search = Callable[[str], dict[int, float]]


@contextmanager
def indexed(passages: Sequence[Passage]) -> Iterator[Search]:
    import sqlite3

    # With no name, the database is in memory until it is large, and then in a temporary file.
    with closing(sqlite3.connect("")) as index:
        # Terms arrive split and stemmed. This tokenizer leaves those of every script as they are.
        index.execute(
            "CREATE VIRTUAL TABLE passage"
            " USING fts5(text, name, labels, content='', tokenize=\"ascii tokenchars '_'\")"
        )
        index.executemany("INSERT INTO passage VALUES (?, ?, ?)", _rows(passages))
        select = "SELECT rowid - 1, -bm25(passage, ?, ?, ?) FROM passage WHERE passage MATCH ?"
        yield lambda query: dict(index.execute(select, (*_WEIGHTS, query)))


def _rows(passages: Sequence[Passage]) -> Iterator[tuple[str, str, str]]:
    terms_of_label = lru_cache(maxsize=64)(terms_of)
    for passage in passages:
        text, name = terms_of(passage.text), terms_of_label(name_of(passage))
        labels = list(dict.fromkeys(t for _, each in passage.under for t in terms_of_label(each)))
        filling = ["_"] * (_SHORTEST - len(text) - len(name) - len(labels))
        yield " ".join(text + filling), " ".join(name), " ".join(labels)
    yield from [("_ " * _SHORTEST, "", "")] * _BLANK_ROWS

"""Ranks passages against a question, by the BM25 of SQLite's full-text search."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import pairwise

from runs.agents.research.passages import Label, Passage, first_cell
from runs.agents.research.terms import terms_of
from runs.providers.web import Kind

MAX_EXTRACTS = 8

# These figures are tuned on one half of tests/benchmarks/answers.toml.
# What a match is worth in a passage's text, in the name of what it defines, and in its labels.
_WEIGHTS = (1, 4, 0.5)
# Rows are filled up to this many terms. Otherwise a heading would beat the text beneath it.
_SHORTEST = 30
# FTS5 gives no weight to a term that half of the rows hold, as the subject of a short page does.
_BLANK_ROWS = 100
# What is added where two words of the question stand together.
_PAIRS = 0.3
# Words that shape a question and say nothing of its subject.
_FRAMING = "also because between doesn don happen isn just too unless until very without"
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？", "।")


def best(question: str, passages: Sequence[Passage]) -> list[Passage]:
    """The top passages, ties in the order of the sources, less any far behind the first."""
    scores = _scores(_subject(question), passages)
    least = max(scores.values(), default=0) / 4
    top: list[Passage] = []
    for at in sorted(scores, key=lambda at: (-scores[at], at)):
        if len(top) == MAX_EXTRACTS or scores[at] < least:
            break
        # A label that is shown above a better passage needs no quotation of its own.
        if not any(Label(passages[at].kind, passages[at].text) in each.under for each in top):
            top.append(passages[at])
    return top


def _subject(question: str) -> list[str]:
    terms, framing = terms_of(question), terms_of(_FRAMING)
    return [term for term in terms if term not in framing] or terms


def _scores(terms: list[str], passages: Sequence[Passage]) -> dict[int, float]:
    import sqlite3

    # With no name, the database is in memory until it is large, and then in a temporary file.
    with closing(sqlite3.connect("")) as index:
        # Terms arrive split and stemmed. This tokenizer leaves those of every script as they are.
        index.execute(
            "CREATE VIRTUAL TABLE passage"
            " USING fts5(text, name, labels, content='', tokenize=\"ascii tokenchars '_'\")"
        )
        index.executemany("INSERT INTO passage VALUES (?, ?, ?)", _rows(passages))

        def matches(phrases: list[str]) -> dict[int, float]:
            query = " OR ".join(f'"{phrase}"' for phrase in dict.fromkeys(phrases)) or '""'
            select = "SELECT rowid - 1, -bm25(passage, ?, ?, ?) FROM passage WHERE passage MATCH ?"
            return dict(index.execute(select, (*_WEIGHTS, query)))

        singly, in_pairs = matches(terms), matches([" ".join(pair) for pair in pairwise(terms)])
    return {
        at: (score + _PAIRS * in_pairs.get(at, 0)) * _worth(passages[at])
        for at, score in singly.items()
    }


def _rows(passages: Sequence[Passage]) -> Iterator[tuple[str, str, str]]:
    terms_of_label = lru_cache(maxsize=64)(terms_of)
    for passage in passages:
        text, name = terms_of(passage.text), terms_of_label(_name(passage))
        labels = list(dict.fromkeys(t for _, each in passage.under for t in terms_of_label(each)))
        filling = ["_"] * (_SHORTEST - len(text) - len(name) - len(labels))
        yield " ".join(text + filling), " ".join(name), " ".join(labels)
    yield from [("_ " * _SHORTEST, "", "")] * _BLANK_ROWS


def _name(passage: Passage) -> str:
    """What a passage is about: its row's first cell, or its term without any arguments or type."""
    if passage.kind in (Kind.HEADING, Kind.TERM, Kind.COLUMNS):
        return ""
    terms = [text for kind, text in passage.under if kind == Kind.TERM]
    name = first_cell(passage.text) if passage.kind == Kind.ROW else "".join(terms[-1:])
    return re.split(r"(?<=.)[(（]", name)[0]


def _worth(passage: Passage) -> float:
    """A heading, a menu's entry or a piece of code seldom says the answer."""
    if passage.kind == Kind.ROW:
        return 1
    is_prose = len(passage.text) >= 150 or passage.text.rstrip("\"”')").endswith(_SENTENCE_ENDS)
    if passage.kind in (Kind.PARAGRAPH, Kind.WRAPPED) and (is_prose or _name(passage)):
        return 1
    return 0.5

"""Refuses a queryset that would mean something else if it were read by ranges of primary keys."""

import re
from typing import Any

from django.db.models import QuerySet
from django.db.models.expressions import Col, ColPairs, RawSQL

_WINDOW = re.compile(r"\bOVER\b", re.IGNORECASE)


def check_can_be_paged(rows: QuerySet[Any, Any]) -> None:
    if kind := _kind_that_paging_changes(rows):
        raise ValueError(
            f"run.shards reads a queryset by primary key, which would change the meaning of "
            f"{kind}. Read it in a step, with list(...), and give that list"
        )


def _kind_that_paging_changes(rows: QuerySet[Any, Any]) -> str:
    query = rows.query
    if query.is_sliced or query.combinator:
        return "a sliced or combined queryset"
    if query.distinct_fields:
        return "distinct() on fields"
    has_values = getattr(rows, "_fields", None) is not None
    if query.distinct and has_values and not _has_the_key(rows, query.select):
        return "values() with distinct()"
    if isinstance(query.group_by, tuple) and not _has_the_key(rows, query.group_by):
        return "values() that are grouped by annotate()"
    parts = [part for each in query.annotations.values() for part in each.flatten()]
    raw = [part.sql for part in parts if isinstance(part, RawSQL)]
    raw += [text for text, _ in query.extra_select.values()]
    clauses: list[Any] = [query.where, *query.annotations.values()]
    over = any(each.contains_over_clause for each in clauses)
    return "a window function" if over or any(map(_WINDOW.search, raw)) else ""


def _has_the_key(rows: QuerySet[Any, Any], columns: Any) -> bool:
    single = [each.get_cols() if isinstance(each, ColPairs) else [each] for each in columns]
    own = {
        column.target
        for each in single
        for column in each
        if isinstance(column, Col) and column.alias == rows.query.base_table
    }
    return own.issuperset(rows.model._meta.pk_fields)

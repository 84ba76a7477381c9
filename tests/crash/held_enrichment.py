"""The built-in enrichment, for workers alone: it visits HELD_URL before the record HELD_ID."""

import os

from runs.agents import enrichment
from tests.support.agents import visit

_enricher = enrichment.enricher


def enricher(*given):
    enrich = _enricher(*given)

    def held(row):
        if row["id"] == os.environ["HELD_ID"]:
            visit(os.environ["HELD_URL"])
        return enrich(row)

    return held


enrichment.enricher = enricher

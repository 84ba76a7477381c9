"""Adds derived fields to every record of a file. A crash costs a worker at most one shard."""

from django.conf import settings

from runs.agents.enrichment.columns import MEANINGS
from runs.agents.enrichment.contacts import enricher, warm_up
from runs.agents.enrichment.fields import (
    Concurrency,
    Fields,
    Instructions,
    Rate,
    Workers,
    by_model,
    plan,
)
from runs.engine import Limit, RunContext, Upload, agent


@agent(
    "enrichment",
    queue="batch",
    title="Enrichment of {file}",
    plan=plan,
    meanings=MEANINGS,
    warm_up=warm_up,
)
def enrichment(
    run: RunContext,
    file: Upload,
    instructions: Instructions | None = None,
    fields: Fields | None = None,
    concurrency: Concurrency = 8,
    workers: Workers = 1,
    requests_per_minute: Rate | None = None,
) -> dict[str, int]:
    """Completes the emails, phones and countries in a file, or has a model add fields of yours."""
    limit = None
    # Saved, so that a night is never half by a model and half without.
    if instructions and fields and run.step("model", lambda: settings.CHECKPOINTS_MODEL):
        run.note(f"Enriched by the model {settings.CHECKPOINTS_MODEL}, with the lookups as tools.")
        work = by_model(run, instructions, fields)
        if requests_per_minute:
            limit = Limit("model", requests_per_minute, per=60)
    else:
        why = ", since no model is set (CHECKPOINTS_MODEL)" if instructions else ""
        run.note(f"Enriched by the built-in lookups alone{why}.")
        work, concurrency = enricher(file.columns, file.meanings), 1
    totals = run.shards(
        "records", file, work, size=500, concurrency=concurrency, workers=workers, limit=limit
    )
    return {"done": totals.done, "rejected": totals.rejected}

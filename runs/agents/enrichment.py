"""Adds derived fields to every record of a file. A crash costs at most one shard of 500."""

from runs.engine import RunContext, Upload, agent
from runs.providers.contacts import enricher, planned


@agent(
    "enrichment",
    queue="batch",
    title="Enrichment of {file}",
    plan=lambda file: planned(file.columns),
)
def enrichment(run: RunContext, file: Upload) -> dict[str, int]:
    """Checks and completes the email addresses, phone numbers and countries in a file."""
    totals = run.shards("records", file, enricher(file.columns), size=500)
    return {"done": totals.done, "rejected": totals.rejected}

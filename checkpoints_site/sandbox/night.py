"""The demo's night: `enrichment`, plus a call to an outside service that gives it a way to fail."""

import time
from functools import cache
from typing import Any
from urllib.parse import quote

from checkpoints_site.sandbox.client import ask
from runs.agents.enrichment.contacts import enricher
from runs.engine import Reject, RunContext, Upload, agent


@agent("demo-night", queue="batch", retries=2, title="Demo night of {file}")
def night(run: RunContext, file: Upload) -> dict[str, int]:
    """Enrichment, with an address service that is down for a while."""
    enrich = enricher(file.columns)

    def work(customer: dict[str, Any]) -> dict[str, Any]:
        if customer["id"].endswith("00"):
            time.sleep(0.02)  # slow enough that a person can kill it in the middle
        row = enrich(customer)
        if not row["email_valid"]:
            raise Reject(f"{customer['email']} is not an email address")
        return {**row, "reachable": accepts_mail(row["email_domain"])}

    totals = run.shards("customers", file, work, size=500)
    return {"done": totals.done, "rejected": totals.rejected}


@cache
def accepts_mail(domain: str) -> bool:
    try:
        return bool(ask(f"domains/{quote(domain)}")["accepts_mail"])
    except OSError as error:
        raise ConnectionError("the address service is not answering") from error

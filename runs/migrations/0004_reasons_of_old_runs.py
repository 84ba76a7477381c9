"""Gives each run that 0.1.0 left waiting or stopped its reason.

0.1.0 stored only a sentence, so this reads those sentences, once. A provider's or an author's text
can stand in the middle of one, so the patterns hold to the product's own words at either end.
"""

import re
from collections import defaultdict
from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery

ASK = r"An admin must ask the provider, then record whether it happened\."
WAITING = {
    "hold": r"every .+ is on hold",
    "provider": r"(another run is sending|the provider (is still working on|may yet show)) the .+"
    r"|the .+ is being sent",
}
BLOCKED = {
    "effect_skipped": r".+ release the entry from this run\.",
    "effect_released": r".+ was released from this run\. Resume it\.",
    "undo_called_off": r"An admin has called off the .+",
    "undoing": r".+ finish the undo or call it off\.",
    "undone": r".+ record that it should be done again\.",
    "contradicted": r".+ An admin must review the entry\.",
    "request_changed": r".+ review the entry, which shows both\.",
    "provider_changed": rf".+ knows nothing of\. {ASK}",
    "in_doubt": rf".+ could do it twice\. {ASK}",
    "resend_refused": rf"The .+ its first answer was lost, and a second try was refused .+ {ASK}",
}
OF_THE_ENGINE = {
    "crashed": r"it lost its worker \d+ times with no progress; .+",
    "timed_out": r"(it|The agent's code between steps) took longer than its limit of \S+ s\.?",
    "too_many_rejects": r"[\d,]+ of the last [\d,]+ records were rejected, and the limit is .+",
}
NOT_SET_UP = {
    "not_set_up": r"(There is no agent named|This worker has no undo|Can't (import|use|read the)|"
    r"(Set )?CHECKPOINTS_\w+|Language models need an extra|Stripe's SDK is missing)\b.+"
}
AT_AN_EFFECT = {
    "refused": r"The .+ was refused: .*",
    "not_sent": r"the ((?! may have happened).)+ was not sent: .*",
    "no_answer": r"the .+ may have happened.*",
}
BEFORE_ANY_STEP = {
    "file_missing": r"Cannot read .+: there is no such file\. Check the path\.",
    "file_unreadable": r"Cannot read .+|value.* (is|has|holds) .+",
    "agent_error": r"(The step |A step's name |The result's ).+",
}


def reason_of(run: dict[str, Any]) -> str:
    def first(patterns: dict[str, str]) -> str:
        found = (name for name, each in patterns.items() if re.fullmatch(each, run["error"], re.S))
        return next(found, "")

    if run["state"] == "waiting":
        return "retry" if run["traceback"] else first(WAITING) or "retry"
    if run["state"] == "blocked":
        return first(BLOCKED) or "mismatch"
    if reason := first(OF_THE_ENGINE):
        return reason
    if not run["step_name"]:
        unexpected = "agent_error" if run["traceback"] else ""
        return first(NOT_SET_UP) or unexpected or first(BEFORE_ANY_STEP) or "bad_input"
    if run["step_kind"] == "effect" or run["agent"] == "ledger.check":
        return first(AT_AN_EFFECT) or "step_failed"
    return "halted" if run["step_kind"] == "step" and run["refusal_seen"] else "step_failed"


def give_reasons(apps: Any, editor: Any) -> None:
    runs, steps, nights = (
        apps.get_model("runs", name).objects.using(editor.connection.alias)
        for name in ("Run", "Step", "Night")
    )
    for state in ("paused", "cancelled"):
        runs.filter(state=state).update(reason=state)
    stopped_at = steps.filter(run=OuterRef("pk"), name=OuterRef("step_name"))
    rows = runs.filter(state__in=["waiting", "failed", "blocked"]).values(
        *("pk", "agent", "state", "error", "traceback", "step_name"),
        step_kind=Subquery(stopped_at.values("kind")),
        refusal_seen=Subquery(stopped_at.values("refusal_seen")),
    )
    by_reason = defaultdict(list)
    for run in rows.iterator(chunk_size=500):
        by_reason[reason_of(run)].append(run["pk"])
    for reason, ids in by_reason.items():
        for start in range(0, len(ids), 500):
            runs.filter(pk__in=ids[start : start + 500]).update(reason=reason)
    started = nights.exclude(run=None)
    started.exclude(run__started_by__startswith="the schedule ").update(by_hand=True)


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_reasons")]

    operations = [migrations.RunPython(give_reasons, migrations.RunPython.noop)]

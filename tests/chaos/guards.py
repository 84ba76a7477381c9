"""Copies the product with one guard taken out, to show that the judge can fail."""

import shutil
from pathlib import Path

PRODUCT = Path(__file__).parents[2]
FOLDERS = ("checkpoints_site", "ledger", "runs", "static", "templates")

# For each guard: a file, a text in it, what replaces that text, and how often it occurs.
GUARDS = {
    "fence": [
        ("runs/engine/sql.py", " AND attempt = %(attempt)s AND state = 'running'", "", 1),
        ("runs/engine/sql.py", ', attempt=claim.attempt, state="running")', ")", 1),
    ],
    "entry-lock": [
        ("ledger/protocol/answers.py", "Entry.objects.select_for_update()", "Entry.objects", 1),
        ("ledger/protocol/effect.py", "entry.version != seen.version", "False", 3),
        ("ledger/protocol/effect.py", "entry.version == send.version", "True", 1),
        ("ledger/protocol/settling.py", "entry.version == asked.version", "True", 2),
        ("ledger/amendments/record.py", "entry.version != version", "False", 1),
    ],
    "recheck": [("runs/engine/executor.py", "wake_if_over(run)", "pass", 1)],
}


def copy_without(guard, folder, product=PRODUCT):
    for name in FOLDERS:
        shutil.copytree(product / name, folder / name)
    for name, old, new, times in GUARDS[guard]:
        source = (folder / name).read_text()
        if (found := source.count(old)) != times:
            raise LookupError(
                f"Can't take out the {guard}: {name} has {old!r} {found} times, not {times}. "
                "Bring tests/chaos/guards.py up to date."
            )
        (folder / name).write_text(source.replace(old, new))

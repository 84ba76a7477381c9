"""Every route, and who may use it."""

from django.contrib.auth.models import User
from django.test import Client

from checkpoints_site.roles import give_role

ANYONE, VIEWER, OPERATOR, ADMIN = range(4)
# The least role that may GET it and POST to it. None: it has no such method.
PAGES = {
    "": (VIEWER, None),
    "runs/": (VIEWER, None),
    "search/": (VIEWER, None),
    "stopped/": (VIEWER, OPERATOR),
    "runs/{run_id}/": (VIEWER, None),
    "runs/{run_id}/steps/{step_id}/": (VIEWER, None),
    "runs/{run_id}/conversation/": (VIEWER, None),
    "runs/{run_id}/thread/": (VIEWER, None),
    "questions/": (VIEWER, None),
    "runs/{run_id}/questions/{question_id}/": (VIEWER, OPERATOR),
    "runs/{run_id}/signals/": (VIEWER, OPERATOR),
    "runs/{run_id}/children/": (VIEWER, None),
    "runs/{run_id}/release/": (ADMIN, ADMIN),
    "runs/{run_id}/mend/": (ADMIN, ADMIN),
    "runs/{run_id}/note/": (None, OPERATOR),
    "runs/{run_id}/resume/": (None, OPERATOR),
    "runs/{run_id}/pause/": (OPERATOR, OPERATOR),
    "runs/{run_id}/cancel/": (OPERATOR, OPERATOR),
    "runs/{run_id}/outputs.{form}": (VIEWER, None),
    "runs/{run_id}/rejects.{form}": (VIEWER, None),
    "runs/{run_id}/rejects/": (VIEWER, None),
    "runs/{run_id}/rejects/to-mend": (VIEWER, None),
    "runs/{run_id}/rejects/rerun/": (None, OPERATOR),
    "runs/{run_id}/report.md": (VIEWER, None),
    "start/": (OPERATOR, None),
    "start/{agent}/": (OPERATOR, OPERATOR),
    "nights/": (VIEWER, None),
    "nights/new/": (OPERATOR, OPERATOR),
    "nights/{schedule_id}/": (VIEWER, None),
    "nights/{schedule_id}/edit/": (OPERATOR, OPERATOR),
    "nights/{schedule_id}/act/": (None, OPERATOR),
    "nights/{schedule_id}/backfill/": (OPERATOR, OPERATOR),
    "alerts/": (VIEWER, None),
    "alerts/dismiss/": (None, OPERATOR),
    "ledger/statement/": (VIEWER, None),
    "ledger/statement.csv": (VIEWER, None),
    "ledger/": (VIEWER, None),
    "ledger/export.csv": (VIEWER, None),
    "ledger/enter/": (ADMIN, ADMIN),
    "ledger/holds/": (VIEWER, OPERATOR),
    "ledger/{entry_id}/": (VIEWER, None),
    "ledger/{entry_id}/amend/{kind}/": (ADMIN, ADMIN),
    "ledger/{entry_id}/check/": (None, OPERATOR),
    "ledger/{entry_id}/undo/": (ADMIN, ADMIN),
    "ledger/{entry_id}/release/{run_id}/": (ADMIN, ADMIN),
    "sign-in/": (ANYONE, ANYONE),
    "sign-out/": (None, VIEWER),
    "password/": (VIEWER, VIEWER),
    "people/": (ADMIN, ADMIN),
    "people/{user_id}/": (ADMIN, ADMIN),
    "tokens/": (ADMIN, ADMIN),
    "tokens/{token_id}/revoke/": (None, ADMIN),
    "log/": (ADMIN, None),
    "health": (ANYONE, None),
    "api/": (ANYONE, None),
    "api/{rest}": (ANYONE, ANYONE),
    "api/openapi.json": (ANYONE, None),
}
# The verb that a token needs to GET it and to POST to it.
FOR_TOKENS = {
    "api/runs": ("read", "start"),
    "api/runs/{run_id}": ("read", None),
    "api/runs/{run_id}/resume": (None, "resume"),
    "api/runs/{run_id}/mend": (None, "mend"),
    "api/runs/{run_id}/pause": (None, "cancel"),
    "api/runs/{run_id}/cancel": (None, "cancel"),
    "api/runs/{run_id}/notes": ("read", "note"),
    "api/runs/{run_id}/signals": (None, "signal"),
    "api/runs/{run_id}/answers": (None, "answer"),
    "api/ledger": ("ledger", None),
    "api/movements": ("ledger", None),
    "metrics": ("metrics", None),
}
HTML_PAGES = [route for route, (least, _) in PAGES.items() if least and route[-1:] in "/"]


def as_a(role, name=None):
    client = Client()
    if role:
        user, _ = User.objects.get_or_create(username=name or role)
        give_role(user, role)
        client.force_login(user)
    return client


def addresses(run, **more):
    """Gives a function that fills a route in."""
    step = run.steps.first()
    parts = {
        "run_id": run.pk,
        "step_id": step.pk,
        "entry_id": step.entry_id or 0,
        "user_id": User.objects.get_or_create(username="someone")[0].pk,
        **{"form": "csv", "agent": "fulfillment", "kind": "happened", "rest": "x"},
        **{"schedule_id": 1, "token_id": 1, "question_id": 1, **more},
    }
    return lambda route: "/" + route.format(**parts)

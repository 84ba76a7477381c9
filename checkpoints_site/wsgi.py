import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "checkpoints_site.settings")

application = get_wsgi_application()


def _declare_actions() -> None:
    """The ledger's pages offer a lookup or an undo only for an action that has one."""
    from runs.engine.agents import all_agents

    all_agents()


_declare_actions()

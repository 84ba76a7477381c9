import os

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "checkpoints_site.settings")

application = get_wsgi_application()


def _load_agents() -> None:
    """A module that can't be imported shows at start-up, and the first page is as quick as any."""
    from runs.engine.agents import all_agents

    all_agents()


_load_agents()

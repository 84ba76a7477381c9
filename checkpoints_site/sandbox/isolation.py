"""Points this process at the demo's own data and providers. Runs before the settings are read."""

import os
import socket
from pathlib import Path

from checkpoints_site import environment
from runs.conf import Settings

OUR_SETTINGS = "checkpoints_site.settings"
# Each action, with the sandbox's service for it. The last two are the demo checkout's.
SERVICES = {
    "payment": "payment",
    "reservation": "reservation",
    "notification": "notification",
    "charge": "payment",
    "allocation": "reservation",
}


def enter_demo() -> None:
    """Whatever the environment says, the demo reaches no real database and no real provider."""
    for name in ("ALERT_URLS", "MONITOR_URL", "URL", "FILES"):
        os.environ.pop(f"CHECKPOINTS_{name}", None)
    given = Settings.read()
    home = environment.private_folder(environment.private_folder(given.home) / "demo")
    agents = ["checkpoints_site.sandbox.night", "checkpoints_site.sandbox.checkout"]
    if os.environ.get("DJANGO_SETTINGS_MODULE", OUR_SETTINGS) == OUR_SETTINGS:
        agents += given.agents
    address = f"127.0.0.1:{_port(home / 'sandbox-port')}"
    allowed = [address, *given.fetch_allow]
    os.environ.pop("DATABASE_URL", None)
    for action, service in SERVICES.items():
        prefix = f"CHECKPOINTS_{action.upper()}_"
        for name in [name for name in os.environ if name.startswith(prefix)]:
            del os.environ[name]
        os.environ.update(
            {
                f"{prefix}URL": f"http://{address}/{service}",
                f"{prefix}LOOKUP": "1",
                f"{prefix}UNDO": "1",
            }
        )
    os.environ.update(
        CHECKPOINTS_NOTIFICATION_URL=f"smtp://127.0.0.1:{_port(home / 'mail-port')}",
        CHECKPOINTS_NOTIFICATION_FROM="Demo shop <shop@example.com>",
        DJANGO_SETTINGS_MODULE=OUR_SETTINGS,
        CHECKPOINTS_HOME=str(home),
        CHECKPOINTS_AGENTS=",".join(agents),
        CHECKPOINTS_FETCH_ALLOW=",".join(allowed),
        _CHECKPOINTS_SANDBOX=f"http://{address}",
    )


def _port(kept: Path) -> int:
    """The same one every time, since unfinished runs hold the sandbox's address."""
    if not kept.exists():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            kept.write_text(str(probe.getsockname()[1]))
    return int(kept.read_text())

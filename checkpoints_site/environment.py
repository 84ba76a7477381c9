"""What the standalone site alone reads from the environment: its secret, database and address."""

import os
import secrets
import tempfile
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from pydantic import AfterValidator, Field

from runs.conf import POSTGRES_OPTIONS, SQLITE_OPTIONS, Flag, Names, Section


def proxy_networks(given: str) -> list[IPv4Network | IPv6Network]:
    names = ["0.0.0.0/0", "::/0"] if given == "*" else given.split(",")
    return [ip_network(name.strip()) for name in names]


def _checked_proxy(given: str) -> str:
    proxy_networks(given)
    return given


class SiteSettings(Section):
    secret_key: str = ""
    allowed_hosts: Names = []
    proxy: Annotated[
        str,
        AfterValidator(_checked_proxy),
        Field(description="addresses or networks, such as 10.0.0.5 or 10.0.0.0/8, or *"),
    ] = "127.0.0.1"
    time_zone: Annotated[ZoneInfo, Field(description="a time zone such as Europe/Paris")] = (
        ZoneInfo("UTC")
    )
    log_json: Flag = False
    no_prepare: Flag = False


def private_folder(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Can't use {folder} as the data folder (CHECKPOINTS_HOME): {error.strerror}."
        ) from None
    return folder


def kept_secret(path: Path, size: int) -> str:
    """The secret in `path`, generated on first use. Processes that race get the same one."""
    try:
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:  # mode 600
                draft.write(secrets.token_urlsafe(size))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
    except FileExistsError:
        pass
    except OSError as error:
        raise ImproperlyConfigured(f"Can't write {path}: {error.strerror}.") from None
    try:
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"Can't read {path}: {error.strerror}.") from None


def database(url: str, folder: Path, *, prepare: bool) -> dict[str, Any]:
    config: dict[str, Any] = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": str(folder / "checkpoints.sqlite3"),
    }
    if url:
        try:
            config = dict(dj_database_url.parse(url))
        except ValueError:
            config = {}
    if config.get("ENGINE") == "django.db.backends.sqlite3" and config["NAME"] != ":memory:":
        options: dict[str, Any] = dict(SQLITE_OPTIONS)
    elif config.get("ENGINE") == "django.db.backends.postgresql":
        # Only the engine's few hot statements are bound on the server, and so prepared.
        options = {**POSTGRES_OPTIONS, "prepare_threshold": 2 if prepare else None}
    else:
        # The value is not repeated: it may hold a password.
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://user:password@host/name (with special "
            "characters percent-encoded) or sqlite:////path/to/file."
        )
    options.update(config.get("OPTIONS", {}))
    return {**config, "OPTIONS": options, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}

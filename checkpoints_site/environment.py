"""Reads settings from the environment. A bad value is an error that names its variable."""

import math
import os
import re
import secrets
import tempfile
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import dj_database_url
import platformdirs
from django.core.exceptions import ImproperlyConfigured


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def names(name: str) -> list[str]:
    return [part.strip() for part in text(name).split(",") if part.strip()]


def flag(name: str) -> bool:
    value = text(name).lower()
    if value not in {"", "0", "1", "false", "true", "no", "yes"}:
        raise ImproperlyConfigured(f"{name} must be 1 or 0, not {value!r}.")
    return value in {"1", "true", "yes"}


def number(name: str, default: float, least: float, most: float) -> float:
    try:
        value = float(text(name) or default)
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        raise ImproperlyConfigured(
            f"{name} must be a number from {least:g} to {most:,.0f}, not {text(name)!r}."
        )
    return value


def seconds(name: str, default: float, *, least: float = 0) -> float:
    return number(name, default, least, 1e9)


def web_address(name: str) -> str:
    if text(name) and not re.fullmatch(r"https?://[^/\s]\S*", text(name)):
        raise ImproperlyConfigured(f"{name} must start with http:// or https://.")
    return text(name)


def time_zone(name: str) -> str:
    try:
        return ZoneInfo(text(name) or "UTC").key
    except (KeyError, OSError, ValueError):
        raise ImproperlyConfigured(
            f"{name} must be a time zone such as Europe/Paris, not {text(name)!r}."
        ) from None


def home() -> Path:
    folder = Path(text("CHECKPOINTS_HOME") or platformdirs.user_data_dir("checkpoints"))
    return private_folder(folder.expanduser().absolute())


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


def database(url: str, folder: Path) -> dict[str, Any]:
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
        options: dict[str, Any] = {
            # A deferred transaction that later writes fails at once instead of waiting its turn.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON",
        }
    elif config.get("ENGINE") == "django.db.backends.postgresql":
        # Notice a server that has vanished in seconds, not in the kernel's two hours.
        options = {
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
            "tcp_user_timeout": 25_000,
            # Only the engine's few hot statements are bound on the server, and so prepared.
            "prepare_threshold": None if flag("CHECKPOINTS_NO_PREPARE") else 2,
        }
    else:
        # The value is not repeated: it may hold a password.
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://user:password@host/name (with special "
            "characters percent-encoded) or sqlite:////path/to/file."
        )
    options.update(config.get("OPTIONS", {}))
    return {**config, "OPTIONS": options, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}


def provider(action: str) -> dict[str, Any]:
    prefix = f"CHECKPOINTS_{action.upper()}"
    return {
        "url": text(f"{prefix}_URL"),
        "token": text(f"{prefix}_TOKEN"),
        "lookup": flag(f"{prefix}_LOOKUP"),
        "undo": flag(f"{prefix}_UNDO"),
        "identity": text(f"{prefix}_IDENTITY")[:255],
        "from": text(f"{prefix}_FROM"),
        "timeout": seconds(f"{prefix}_TIMEOUT_SECONDS", 30, least=0.1),
        "dedupes_for": seconds(f"{prefix}_DEDUPES_SECONDS", 24 * 3600),
        "settles_after": seconds(f"{prefix}_SETTLES_SECONDS", 0),
    }

"""The product's settings. Each is a Django setting, or else the environment variable of its name.

A bad value is an error that names it. See docs/reference/settings.md.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

SQLITE_OPTIONS = {
    # A deferred transaction that later writes fails at once instead of waiting its turn.
    "transaction_mode": "IMMEDIATE",
    "timeout": 20,
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON",
}
# With these, a server that has vanished is noticed in seconds, not in the kernel's two hours.
POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}


def number(default: float, least: float = 0, most: float = 1e9) -> Any:
    return Field(default, ge=least, le=most, description=f"a number from {least:g} to {most:,.0f}")


def _split(given: Any) -> Any:
    return [*filter(None, map(str.strip, given.split(",")))] if isinstance(given, str) else given


def _split_addresses(given: Any) -> Any:
    """At spaces, since an address may hold commas."""
    return [url.rstrip(",") for url in given.split()] if isinstance(given, str) else given


Flag = Annotated[bool, Field(description="1 or 0")]
Names = Annotated[list[str], BeforeValidator(_split), Field(description="a list of names")]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Whole = Annotated[float, AfterValidator(int)]
WebAddress = Annotated[
    str,
    Field(
        pattern=r"^(https?://[^/\s]\S*)?$",
        description="an address that starts with http:// or https://",
    ),
]


class Section(BaseModel):
    """Settings whose names share a prefix. A field's description is what its value must be."""

    @classmethod
    def read(cls, given: Mapping[str, Any] = {}, prefix: str = "CHECKPOINTS_") -> Self:
        names = {field: prefix + field.upper().rstrip("_") for field in cls.model_fields}
        found = {
            field: given.get(name, os.environ.get(name, "").strip() or None)
            for field, name in names.items()
        }
        try:
            return cls(**{field: value for field, value in found.items() if value is not None})
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
        # The value is not repeated, since it may hold a password.
        must_be = cls.model_fields[field].description or "text"
        raise ImproperlyConfigured(f"{names[field]} must be {must_be}.")


class Settings(Section):
    home: Folder = Field(default_factory=lambda: platformdirs.user_data_path("checkpoints"))
    agents: Names = []
    lease_seconds: float = number(10, least=0.5)
    step_seconds: float = number(300, least=0.1)
    retry_seconds: float = number(1)
    slice_seconds: float = number(5)
    drain_seconds: float = number(35)
    worker_growth_mb: float = number(1024, least=1)
    fetch_allow: Names = []
    files: Annotated[list[Folder], BeforeValidator(_split)] = Field(
        [], description="a list of folders"
    )
    max_rejected_percent: float = number(50, most=100)
    url: WebAddress = ""
    alert_urls: Annotated[list[str], BeforeValidator(_split_addresses)] = Field(
        [], description="a list of addresses"
    )
    alert_seconds: float = number(20)
    monitor_url: WebAddress = ""
    monitor_seconds: float = number(60, least=0.1)
    model: str = ""
    model_url: WebAddress = ""
    model_key: str = ""
    model_context: Whole = number(16_000, 2000, 1e7)
    model_output: Whole = number(0, most=1e7)
    max_tokens: Whole = number(200_000_000, 1, 1e15)
    keep_days: float = number(90, most=36_500)

    def model_post_init(self, context: Any) -> None:
        self.files = self.files or [self.home / "files"]
        self.url = self.url.rstrip("/") or "http://127.0.0.1:8000"


class _Provider(Section):
    url: str = ""
    token: str = ""
    lookup: Flag = False
    undo: Flag = False
    identity: str = ""
    from_: str = ""
    timeout_seconds: float = number(30, least=0.1)
    dedupes_seconds: float = number(24 * 3600)
    settles_seconds: float = number(0)


def provider_prefix(action: str) -> str:
    return f"CHECKPOINTS_{re.sub(r'[^A-Z0-9]', '_', action.upper())}_"


def provider(action: str, given: Mapping[str, Any]) -> dict[str, Any]:
    found = _Provider.read(given, provider_prefix(action))
    return {
        **found.model_dump(include={"url", "token", "lookup", "undo"}),
        "identity": found.identity[:255],
        "from": found.from_,
        "timeout": found.timeout_seconds,
        "dedupes_for": found.dedupes_seconds,
        "settles_after": found.settles_seconds,
    }


def in_django() -> dict[str, Any]:
    return {name: getattr(settings, name) for name in dir(settings) if "CHECKPOINTS_" in name}


def complete_settings() -> None:
    """Checks those that the project has set, and gives it the rest."""
    given = in_django()
    for field, value in Settings.read(given):
        setattr(settings, f"CHECKPOINTS_{field.upper()}", value)
    # Neither is for users: whether the project is ours, and the providers that it has read.
    settings.CHECKPOINTS_STANDALONE = given.get("CHECKPOINTS_STANDALONE", False)
    settings.CHECKPOINTS_PROVIDERS = {
        action: provider(action, given)
        if any(name.startswith(provider_prefix(action)) for name in given)
        else config
        for action, config in given.get("CHECKPOINTS_PROVIDERS", {}).items()
    }


def command_line(command: str) -> str:
    """How one of our commands is typed in this project."""
    return f"{'' if settings.CHECKPOINTS_STANDALONE else 'python manage.py '}checkpoints {command}"

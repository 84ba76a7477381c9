"""Takes secrets out of text before it is stored, shown or logged."""

import os
import re
import traceback
from functools import cache, lru_cache
from urllib.parse import unquote

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from ledger.base.values import storable

MASK = "[redacted]"
_SECRET_WORD = (
    r"(?:password|passwd|secret|token|credentials?|(?:api|access|secret|private)[_-]?key|signature)"
)
_SECRET_VARIABLE = re.compile(rf"(?:{_SECRET_WORD}|_key)$", re.I)
_SECRET_ADDRESSES = ("CHECKPOINTS_ALERT_URLS", "CHECKPOINTS_MONITOR_URL")
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_ANY_PARAMETER = re.compile(r"([?&][\w.\[\]%-]{1,60}=)[^&\s'\")]+")
_SECRET_NAME = rf"(?:{_SECRET_WORD}|key|sig|auth|code|session|pass|pwd|jwt)"
_SECRET_PARAMETER = re.compile(
    rf"([?&][\w.\[\]%-]{{0,40}}{_SECRET_NAME}=)[^&\s'\")]+",
    re.I,
)
# In JSON that is itself inside JSON, a quote is escaped.
_QUOTE = r"(?:\\{0,7}['\"])"
# Bounds on what the patterns take for a secret's name, and for the login in a URL.
_LONGEST_NAME, _LONGEST_LOGIN = 100, 700
_SECRET_STEMS = ("passw", "secret", "token", "credential", "key", "signature")
# Group 1 is kept. Repeats are bounded, so the time is linear in the text. Every match of a pattern
# holds one of the clues beside it, in some case, and those are far quicker to look for.
_PATTERNS = {
    re.compile(r"(://)[^/\s]{1,500}(?=@)"): ("@",),
    re.compile(r"(://[^/\s:]{0,100}:(?!\d{1,5}/))[^\s@]{1,200}(?=@)"): ("@",),
    re.compile(r"(://(?:hooks\.[^/\s]{1,100}|[^\s]{1,100}/webhooks)/)[^\s'\")]+"): ("hooks",),
    re.compile(
        rf"(\b(?:Authorization|Cookie){_QUOTE}?:(?: b?{_QUOTE}?|{_QUOTE}))"
        r"(?!Bearer |Basic )[^'\"\n]+"
    ): ("authorization", "cookie"),
    _ANY_PARAMETER: ("=",),
    re.compile(r"(\b(?:Bearer|Basic) )(?=[a-z]{0,99}[^a-z\s.]|\w{20})[\w.~+/=-]{8,}"): (
        "bearer ",
        "basic ",
    ),
    re.compile(rf"({_SECRET_WORD}{_QUOTE}? ?[=:] ?b?{_QUOTE})[^'\"\n]+", re.I): _SECRET_STEMS,
    re.compile(
        rf"({_SECRET_WORD}(?:=|(?::| =) (?=\S{{0,99}}\d)))[^\s'\",;&)]+", re.I
    ): _SECRET_STEMS,
    re.compile(r"(\b)(?:[sr]k_(?:live|test)_|sk-|ckpt_|whsec_|xox[abp]-|gh[ps]_)[\w*-]{8,}"): (
        "_",
        "-",
    ),
}


def redact(text: str, *, links_kept: bool = False, most: int = 200_000) -> str:
    """Of a text longer than `most`, only the ends are kept, since the patterns are slow."""
    for secret in sorted(_known_secrets(), key=len, reverse=True):
        text = text.replace(secret, MASK)
    if len(text) <= most:
        return _masked(text, links_kept)
    return f"{_head(text, most // 2, links_kept)} … {_tail(text, most // 2, links_kept)}"


def _masked(text: str, links_kept: bool) -> str:
    # Outside ASCII, `lower` and a pattern may disagree on what is the same letter.
    lowered = text.lower() if text.isascii() else None
    for pattern, clues in _PATTERNS.items():
        if lowered is not None and not any(map(lowered.__contains__, clues)):
            continue
        pattern = _SECRET_PARAMETER if links_kept and pattern is _ANY_PARAMETER else pattern
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def _head(text: str, size: int, links_kept: bool) -> str:
    """A secret that the cut has halved is given an ending, so that its pattern still finds it."""
    ending = "00000000@"
    return _masked(text[:size] + ending, links_kept).removesuffix(ending).removesuffix("@")


def _tail(text: str, size: int, links_kept: bool) -> str:
    """A secret that the cut has parted from its name is dropped, up to where it must have ended."""
    start = len(text) - size
    edge = start + _LONGEST_NAME
    opened = max(0, *(text.rfind(mark, 0, edge) for mark in "'\"\n"))
    named = max(0, opened - _LONGEST_NAME)
    may_hold_spaces = re.search(_SECRET_WORD, text[named:opened], re.I) or any(
        text.find(header, named, edge) >= 0 for header in ("Authorization", "Cookie")
    )
    tail = _masked(text[start:], links_kept)
    end = re.compile(r"['\"\n]" if may_hold_spaces else r"['\"\s]").search(tail, _LONGEST_LOGIN)
    return tail[end.end() :] if end else ""


def safe_text(text: str, limit: int = 2000, *, links_kept: bool = False) -> str:
    """Redacted, storable on both databases, and cut in the middle if it is long."""
    text = storable(redact(text, links_kept=links_kept, most=limit + 8000))
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def typed_text(text: str, limit: int = 2000) -> str:
    """For what a person wrote. A link in it keeps each parameter that is not named as a secret."""
    return safe_text(text, limit, links_kept=True)


def describe(error: BaseException) -> str:
    """An exception as one clause for a person. Its type is named where the message needs it."""
    if isinstance(error, BaseExceptionGroup):
        inner = leaves(error)
        more = [f"and {len(inner) - 5:,} more"] if len(inner) > 5 else []
        return safe_text("; ".join([*dict.fromkeys(map(describe, inner[:5])), *more]))
    try:
        message = str(error).strip()
    except Exception:
        message = ""
    cryptic = isinstance(error, LookupError | TypeError | AttributeError)
    if not message or cryptic or not isinstance(error, Exception):
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    return safe_text(message)


def trace(error: BaseException) -> str:
    """A huge message is cut by itself first, so that the frames around it are kept."""
    parts = traceback.format_exception(error)
    cut = (part if len(part) < 20_000 else safe_text(part, 4000) + "\n" for part in parts)
    return safe_text("".join(cut), 20_000)


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in an exception group, however deep."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for inner in error.exceptions for leaf in leaves(inner)]


def _known_secrets() -> set[str]:
    found = {settings.SECRET_KEY, *_secrets_around(_environment())}
    providers = getattr(settings, "CHECKPOINTS_PROVIDERS", {})  # a log line may come before them
    found.update(provider["token"] for provider in providers.values())
    # A short one would mask ordinary words; the patterns still find it in a URL or a header.
    return {secret for secret in found if len(secret) >= 8}


@cache
def _settings_as_text() -> list[tuple[str, str]]:
    """In a project of the user's own, a secret may be a setting rather than a variable."""
    found = [("PASSWORD", str(each.get("PASSWORD", ""))) for each in settings.DATABASES.values()]
    for name in filter(str.isupper, dir(settings)):
        if name in _SECRET_ADDRESSES or _SECRET_VARIABLE.search(name) or name.endswith("_URL"):
            value = getattr(settings, name)
            parts = value if isinstance(value, list | tuple) else [value]
            found += [(name, part) for part in parts if isinstance(part, str)]
    return found


@receiver(setting_changed)
def _forget_settings(**_: object) -> None:
    _settings_as_text.cache_clear()
    _secrets_around.cache_clear()


def _environment() -> object:
    """Changes when any variable does. Decoding them all would cost more than a line's redaction."""
    return tuple(getattr(os.environ, "_data", os.environ).items())


@lru_cache(maxsize=1)
def _secrets_around(_: object) -> set[str]:
    """Those in the environment and the settings."""
    found: set[str] = set()
    for name, value in (*os.environ.items(), *_settings_as_text()):
        if name in _SECRET_ADDRESSES:  # their tokens sit anywhere in them
            found.update(re.findall(r"(?<![\w.-])[\w%+=-]{12,}(?![\w.-])", value))
            found.update(
                part for each in _URL_PASSWORD.findall(value) for part in (each, unquote(each))
            )
        elif _SECRET_VARIABLE.search(name):
            found.add(value)
        elif match := _URL_PASSWORD.search(value):
            found.update([match[1], unquote(match[1])])
    return found

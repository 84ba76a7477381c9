"""Template filters and tags, available on every page."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from ledger import actions, holds
from ledger.base import values
from ledger.base.money import Money
from ledger.base.mount import mounted, unmounted
from ledger.models import Entry
from ledger.pages import submissions

register = template.Library()
register.filter("mounted", mounted)
register.simple_tag(lambda: actions.unloaded.items(), name="unloaded_modules")
register.simple_tag(holds.summary, name="hold_summary")

_UNITS = [("d", 86400), ("h", 3600), ("min", 60), ("s", 1)]


@register.filter
def duration(seconds: float, slack: float = 0) -> str:
    """Rounded down, unless it is within `slack` of a unit of the next whole number."""
    for unit, size in _UNITS:
        if seconds >= size * (1 if size == 1 else 2):
            return f"{(seconds + slack * size) // size:.0f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"


@register.filter
def exact(moment: datetime) -> str:
    return f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S %Z}"


@register.filter
def day(moment: datetime) -> str:
    """In the zone that the date filters go by."""
    return _time(moment, f"{timezone.localtime(moment):%Y-%m-%d %H:%M}")


@register.filter
def when(moment: datetime | None) -> str:
    """Relative, with the exact time and its zone at hand."""
    if moment is None:
        return ""
    ago = (timezone.now() - moment).total_seconds()
    words = (
        "just now"
        if abs(ago) < 1
        else f"{duration(ago)} ago"
        if ago > 0
        else f"in {duration(-ago, slack=0.05)}"
    )
    return _time(moment, words)


@register.filter
def said(phrases: Iterable[Any]) -> str:
    """A sentence in pieces: its times become relative, and whatever has a page becomes a link."""
    return format_html_join("", "{}", ([_phrase(each)] for each in phrases))


def _phrase(piece: Any) -> str:
    if isinstance(piece, datetime):
        return when(piece)
    if isinstance(piece, str):
        return piece
    return format_html('<a href="{}">{}</a>', piece.get_absolute_url(), piece)


def _time(moment: datetime, words: str) -> str:
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact(moment), words
    )


@register.simple_tag
def badge(state: str, label: str = "") -> str:
    return format_html('<span class="state {}">{}</span>', state, capfirst(label or state))


@register.simple_tag
def entry_badge(entry: Entry | None) -> str:
    return badge(entry.state, entry.get_state_display()) if entry else badge("queued", "Not begun")


@register.filter
def signed(money: Money | None) -> str:
    return f"{'+' if money.amount > 0 else ''}{money}" if money else ""


@register.filter
def number(count: int) -> str:
    return f"{count:,}"


@register.filter
def pretty(value: Any, limit: int = 4000) -> str:
    text = values.storable(value) if isinstance(value, str) else values.as_json(value, indent=2)
    return (
        text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
    )


@register.filter
def roughly(amount: float) -> str:
    return f"{float(f'{amount:.2g}'):,.10g}"


@register.simple_tag(takes_context=True)
def refreshing(context: template.RequestContext, quickly: bool) -> str:
    """The attributes with which htmx replaces #live in place."""
    return format_html(
        'hx-get="{}" hx-trigger="every {}s" hx-select="#live" hx-swap="outerHTML settle:0" '
        'hx-sync="this:drop"',
        context.request.get_full_path(),
        1 if quickly else 15,
    )


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, route: str, label: str, also: str = "") -> str:
    """Marked as current on the pages under it, and under the first path parts in `also`."""
    address = reverse(route)
    own, here = (unmounted(path).split("/")[1] for path in (address, context.request.path))
    current = SafeString(' aria-current="true"' if here in (own, *also.split()) else "")
    return format_html('<a href="{}"{}>{}</a>', address, current, label)


@register.simple_tag(takes_context=True)
def submission(context: template.RequestContext, facts: object = None) -> str:
    return submissions.hidden_fields(context.request, facts)

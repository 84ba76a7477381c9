"""Outside services: HTTP, SMTP, Stripe and the web. See docs/reference/providers.md."""

from runs.providers.configured import NoProvider, configured_action

__all__ = ["NoProvider", "configured_action"]

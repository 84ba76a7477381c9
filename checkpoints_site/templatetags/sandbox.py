from django import template
from django.conf import settings

from checkpoints_site.sandbox.pages import Demo

register = template.Library()


@register.simple_tag(takes_context=True)
def current_demo(context: template.RequestContext) -> Demo | None:
    return Demo(context.request) if settings.CHECKPOINTS_SANDBOX else None

"""The agents of `soak`, in processes that prune a run five minutes after its end."""

from importlib import import_module

from django.conf import settings

import_module("tests.benchmarks.agents")
settings.CHECKPOINTS_KEEP_DAYS = 5 / (24 * 60)

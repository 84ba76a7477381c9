"""Lets a stopped benchmark or storm end its hosts and its database, which get no signal."""

import signal
import sys

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def clear_up_on_a_signal():
    for each in SIGNALS:
        signal.signal(each, _leave)


def _leave(number, _):
    for each in SIGNALS:  # a second one must not cut the clearing up short
        signal.signal(each, lambda *_: None)
    sys.exit(128 + number)

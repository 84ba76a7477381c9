"""Runs a command in the test's own process, where a new process would show nothing more."""

import io
import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from checkpoints_site import cli


def checkpoints(*arguments):
    """Goes through the program's own entry point, and returns what `Processes.run` would."""
    argv, status = ["checkpoints", *map(str, arguments)], 0
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    log = logging.getLogger()
    with (
        patch.multiple(sys, argv=argv, path=[*sys.path]),
        patch.object(log, "handlers", [*log.handlers, logging.StreamHandler(err)]),
        patch("django.setup"),  # It is done, and would replace the log's handlers.
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as ended:
            status = ended.code
    return CompletedProcess(argv, status, *(each.buffer.getvalue().decode() for each in (out, err)))

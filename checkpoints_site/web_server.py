"""The web server of `serve`: waitress, with threads set apart for files and a trusted proxy."""

import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings

from checkpoints_site.environment import proxy_networks
from runs.files import limits

# Each holds one connection to the database.
WEB_THREADS = 6
# Of those, the ones that read files. Further files wait their turn, and hold no thread meanwhile.
FILE_THREADS = 2

_SMALL_BODY = 64_000
_NAMES_A_FILE = re.compile(
    rb'filename="[^"]|name="path"\r\n\r\n[^\r]|(^|&)path=[^&]|"file"\s*:\s*"'
)


def serve_pages(listener: socket.socket) -> None:
    from waitress import create_server
    from waitress.task import ThreadedTaskDispatcher

    from checkpoints_site.wsgi import application

    # A page waits this long for a thread that is reading a file, after each of its queries.
    sys.setswitchinterval(0.001)
    server = create_server(
        _behind_the_proxy(_if_there_is_room(application)),
        sockets=[listener],
        threads=WEB_THREADS - FILE_THREADS,
        ident="Checkpoints",
        max_request_body_size=limits.UNPACKED_BYTES + 1_000_000,
        clear_untrusted_proxy_headers=False,  # _behind_the_proxy clears them
    )
    pages, files = server.task_dispatcher, ThreadedTaskDispatcher()
    files.set_thread_count(FILE_THREADS)
    server.add_task = lambda channel: (
        files if _brings_a_file(channel.requests[0]) else pages
    ).add_task(channel)
    server.run()


def _brings_a_file(request: Any) -> bool:
    if request.error or not request.path.startswith(("/start/", "/api/runs")):
        return False
    body = request.get_body_stream()
    beginning = body.read(_SMALL_BODY)
    body.seek(0)
    return len(beginning) == _SMALL_BODY or bool(_NAMES_A_FILE.search(beginning))


def _if_there_is_room(application: WSGIApplication) -> WSGIApplication:
    """Django copies a large upload to a temporary file before any view can refuse it."""

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        size = int(environ.get("CONTENT_LENGTH") or 0)
        is_copied = environ["PATH_INFO"].startswith("/start/") and size > _SMALL_BODY
        if is_copied and size > shutil.disk_usage(tempfile.gettempdir()).free:
            start_response("507 Insufficient Storage", [("Content-Type", "text/plain")])
            return [b"The server's disk has no room for that file. Nothing was kept.\n"]
        return application(environ, start_response)

    return respond


def _behind_the_proxy(application: WSGIApplication) -> WSGIApplication:
    """Waitress itself can trust only one address."""
    from waitress.proxy_headers import proxy_headers_middleware

    networks = proxy_networks(settings.CHECKPOINTS_PROXY) if settings.SECURE_SSL_REDIRECT else []
    wary: WSGIApplication = proxy_headers_middleware(application)
    trusting: WSGIApplication = proxy_headers_middleware(
        application, "*", trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"}
    )

    def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        is_the_proxy = any(peer in network for network in networks)
        return (trusting if is_the_proxy else wary)(environ, start_response)

    return respond

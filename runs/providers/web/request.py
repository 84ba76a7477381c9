"""One GET request, to an address that has been checked, within the deadline.

requests-hardened pins the address too, but has no allow-list, deadline or size cap. With a timeout
of 0.5 s, a dripping server held it for all of its 5 s. It unpacked 100 MB of gzip into memory, and
took gzip that was cut short for a whole page.
"""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPException, IncompleteRead

from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, ReadTimeoutError
from urllib3.util import Url

from runs.providers.web.addresses import Address, permitted_addresses
from runs.providers.web.deadline import Deadline
from runs.providers.web.errors import Down, Gone

_HEADERS = {
    "User-Agent": "Checkpoints (research agent)",
    "Accept": "text/html, application/xhtml+xml, application/pdf, text/plain, */*;q=0.1",
    "Accept-Encoding": "gzip, deflate",
    "Connection": "close",
}


@contextmanager
def get(url: Url, allow: Sequence[str], deadline: Deadline) -> Iterator[BaseHTTPResponse]:
    """Yield the response with its body unread. A failure while reading it is Down too."""
    host = (url.host or "").strip("[]")
    port = url.port or (443 if url.scheme == "https" else 80)
    addresses = permitted_addresses(host, port, allow, deadline)
    try:
        with ExitStack() as stack:
            sock = stack.enter_context(_connect(host, addresses, port, deadline))
            stack.enter_context(deadline.watching(sock))
            sock.settimeout(deadline.remaining())
            if url.scheme == "https":
                sock = ssl.create_default_context().wrap_socket(
                    sock, server_hostname=host.rstrip(".")
                )
            # Handed an open socket, the connection neither resolves the name nor retries.
            connection = HTTPConnection(host, port, timeout=deadline.remaining())
            connection.sock = sock
            stack.callback(connection.close)
            headers = {"Host": url.netloc or host, **_HEADERS}
            connection.request(
                "GET", url.request_uri, headers=headers, preload_content=False, decode_content=False
            )
            yield stack.enter_context(closing(connection.getresponse()))
    except ssl.SSLCertVerificationError as error:
        reason = error.verify_message.rstrip(".")
        raise Gone(f"the certificate of {host} is not trusted ({reason})") from error
    except ssl.SSLError as error:
        raise Down(f"the secure connection to {host} failed") from error
    except (TimeoutError, ReadTimeoutError) as error:
        raise deadline.missed() from error
    except (OSError, HTTPError, IncompleteRead) as error:
        raise Down("the server's answer was cut off") from error
    except HTTPException as error:
        raise Down("the server's answer was not valid HTTP") from error


def _connect(
    host: str, addresses: Sequence[Address], port: int, deadline: Deadline
) -> socket.socket:
    reason = ""
    for tried, address in enumerate(addresses):
        # An address that never answers leaves time for the rest.
        share = deadline.remaining() / min(len(addresses) - tried, 3)
        try:
            return socket.create_connection((str(address), port), share)
        except OSError as error:
            reason = (error.strerror or "timed out").lower()
    raise Down(f"no connection could be made to {host} ({reason})")

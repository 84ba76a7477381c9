"""Decides which addresses a URL may reach, so that it cannot read the worker's own network."""

import socket
import threading
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from runs.providers.web.deadline import Deadline
from runs.providers.web.errors import Down, Gone, NotAllowed

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Python before 3.11.10 calls most of this reserved block global.
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


def permitted_addresses(
    host: str, port: int, allow: Sequence[str], deadline: Deadline
) -> list[Address]:
    """The host's public or allowed addresses. Connect to these: a second lookup may differ."""
    addresses = _resolve(host, deadline)
    permitted = [
        address
        for address in addresses
        if is_public(address) or is_allowed(host, address, port, allow)
    ]
    if not permitted:
        where = host if host == str(addresses[0]) else f"{host} ({addresses[0]})"
        raise NotAllowed(f"{where} is not a public address and is not in CHECKPOINTS_FETCH_ALLOW")
    return permitted


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not (address.is_multicast or address in _PROTOCOL_ASSIGNMENTS)
    # An IPv6 address that carries an IPv4 address leads wherever that one does.
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if carried := address.ipv4_mapped or address.sixtofour:
        return is_public(carried)
    return address.is_global and address in _GLOBAL_UNICAST


def is_allowed(host: str, address: Address, port: int, allow: Sequence[str]) -> bool:
    """Whether an entry names the host, the address or its network, and this port if any."""
    for entry in allow:
        name = entry.strip().lower()
        if name.count(":") == 1 or "]:" in name:
            name, _, only_port = name.rpartition(":")
            if only_port != str(port):
                continue
        try:
            if address in ip_network(name.strip("[]"), strict=False):
                return True
        except ValueError:
            if name.rstrip(".") == host.lower().rstrip("."):
                return True
    return False


def _resolve(host: str, deadline: Deadline) -> list[Address]:
    try:
        name = host.encode("idna")
    except UnicodeError:
        raise Gone("the URL's host name is not valid") from None
    addresses: list[Address] = []

    def look_up() -> None:
        try:
            answers = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
        except OSError:
            return
        addresses.extend(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))

    # The system's resolver takes no timeout, so it gets a thread that can be left behind.
    seconds = deadline.remaining()
    resolver = threading.Thread(target=look_up, daemon=True)
    resolver.start()
    resolver.join(seconds)
    if resolver.is_alive():
        raise deadline.missed()
    if not addresses:
        # Not Gone: a machine that is offline gets the same answer for every name.
        raise Down(f"the name {host} could not be resolved")
    return addresses

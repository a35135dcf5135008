"""Addresses: reading them, and finding those at which others reach us."""

import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

SERVICE_TYPE = "_wyoming._tcp.local."  # By which zeroconf finds Wyoming servers and satellites.


def split_address(address: str) -> tuple[str, int]:
    """Read `HOST:PORT` or `[IPV6]:PORT`. Raises ValueError."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")  # As a lookup would, which refuses an empty label.
    except ValueError:
        host = port = None
    if not host or port is None:
        raise ValueError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:10200 or [::1]:10200")
    return host, port


def join_address(host: str, port: int) -> str:
    """The reverse of `split_address`."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_within(host: str, networks: Iterable[str]) -> bool:
    """Whether `host` is an address in one of the networks."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(network, strict=False) for network in networks)


def is_wildcard(host: str) -> bool:
    """Whether `host` means every address of this machine."""
    return host in {"0.0.0.0", "::"}  # noqa: S104


def reachable_addresses(host: str) -> list[str]:
    """Where others reach a server bound to `host`, best first. May block on a name lookup."""
    if not is_wildcard(host):
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(str(info[4][0]) for info in found))
    import ifaddr

    addresses = [
        ipaddress.ip_address(ip.ip if isinstance(ip.ip, str) else ip.ip[0])
        for adapter in ifaddr.get_adapters()
        for ip in adapter.ips
    ]
    usable = [
        str(address)
        for address in sorted(addresses, key=lambda address: address.version)
        if not (address.is_loopback or address.is_link_local)
        and (address.version == 4 or host == "::")
    ]
    # Container bridges have addresses too; the one on the multicast route faces the home.
    routed = _multicast_source()
    if routed in usable:
        return [routed, *(address for address in usable if ":" in address)]
    return usable


def _multicast_source() -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(("224.0.0.251", 5353))  # Picks a route; nothing is sent.
        except OSError:
            return ""
        return str(probe.getsockname()[0])

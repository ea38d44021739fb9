"""Choose the proxy for a server, by Go's rules.

The package lets NO_PROXY override `proxy-url`, obeys ALL_PROXY, sends loopback to a proxy, and drops its password.
"""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import urllib3

from crdhook.cluster.access.entries import AccessError, ClusterEntry


class Proxy(NamedTuple):
    """A proxy's address, and the headers that log in to it."""

    url: str
    """Without credentials, so safe to show."""
    headers: dict[str, str]


def proxy_for(cluster: ClusterEntry) -> Proxy | None:
    """The cluster's `proxy-url`, or else HTTPS_PROXY or HTTP_PROXY. None for a direct connection."""
    if cluster.proxy_url:
        return _parse(cluster.proxy_url, "proxy-url")
    server = urlsplit(cluster.server)
    variable = f"{server.scheme.upper()}_PROXY"
    value = _variable(variable)
    port = server.port or (443 if server.scheme == "https" else 80)
    if not value or _is_direct(server.hostname or "", port):
        return None
    if "://" not in value:
        value = f"http://{value}"
    return _parse(value, variable)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse(value: str, setting: str) -> Proxy:
    """Read a proxy's URL. Errors name the `setting` and never quote the value, which may hold a password."""
    try:
        url = urlsplit(value)
        has_address = url.hostname and url.port != 0
    except ValueError:
        has_address = False
    if has_address and url.scheme.startswith("socks"):
        raise AccessError(f"{setting} names a {url.scheme} proxy, which crdhook cannot use; name an http or https one")
    if not has_address or url.scheme not in ("http", "https"):
        raise AccessError(f"{setting} must be of the form http[s]://[USER:PASSWORD@]HOST[:PORT]")
    headers = {}
    if url.username is not None:
        credentials = unquote(f"{url.username}:{url.password or ''}")
        headers = urllib3.make_headers(proxy_basic_auth=credentials, proxy_basic_auth_encoding="utf-8")
    return Proxy(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", headers)


def _is_direct(host: str, port: int) -> bool:
    """Whether the host is loopback, or NO_PROXY covers it."""
    patterns = [pattern.strip() for pattern in _variable("NO_PROXY").lower().split(",")]
    if host == "localhost" or "*" in patterns:
        return True
    patterns = [pattern.removesuffix(f":{port}") for pattern in patterns if pattern]
    try:
        address = ip_address(host)
    except ValueError:
        return any(_covers_name(pattern, host) for pattern in patterns)
    return address.is_loopback or any(_covers_address(pattern, address) for pattern in patterns)


def _covers_name(pattern: str, host: str) -> bool:
    """`example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only its subdomains."""
    if pattern.startswith((".", "*.")):
        return host.endswith(pattern.removeprefix("*"))
    return host == pattern or host.endswith(f".{pattern}")


def _covers_address(pattern: str, address: IPv4Address | IPv6Address) -> bool:
    try:
        return address in ip_network(pattern.strip("[]"), strict=False)
    except ValueError:
        return False

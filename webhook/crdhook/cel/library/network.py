"""`ip()`, `cidr()` and `url()`, which accept what Go does."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any
from urllib.parse import quote_from_bytes, unquote, unquote_plus, unquote_to_bytes

from crdhook.cel.library.strings import quote
from crdhook.cel.shapes import EvaluationError, succeeds
from crdhook.cel.values import LibraryValue


@dataclass(frozen=True)
class IpAddress(LibraryValue):
    type_name = "net.IP"
    canonical: str

    def __str__(self) -> str:
        return self.canonical

    @property
    def parsed(self) -> IPv4Address | IPv6Address:
        return ip_address(self.canonical)


@dataclass(frozen=True)
class Network(LibraryValue):
    type_name = "net.CIDR"
    address: str
    """As written, so it may have bits set beyond the prefix."""
    bits: int

    def __str__(self) -> str:
        return f"{self.address}/{self.bits}"

    @property
    def parsed(self) -> IPv4Network | IPv6Network:
        return ip_network(str(self), strict=False)


def _ip(text: str) -> IpAddress:
    try:
        address = ip_address(text)
    except ValueError:
        raise EvaluationError(f"{text!r} is not an IP address") from None
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped is not None):
        raise EvaluationError(f"the address {text!r} must not have a zone, or be an IPv4-mapped one")
    return IpAddress(str(address))


def _cidr(text: str) -> Network:
    written, _, bits = text.partition("/")
    address = _ip(written)
    if not re.fullmatch("0|[1-9][0-9]{0,2}", bits) or int(bits) > address.parsed.max_prefixlen:
        raise EvaluationError(f"{text!r} is not a network such as 10.0.0.0/8")
    return Network(address.canonical, int(bits))


def _is_link_local_multicast(address: IpAddress) -> bool:
    packed = address.parsed.packed
    if len(packed) == 4:
        return packed[:3] == bytes([224, 0, 0])
    return packed[0] == 0xFF and packed[1] & 0x0F == 2


def _is_global_unicast(address: IpAddress) -> bool:
    """Unlike Python's `is_global`, this includes private addresses."""
    parsed = address.parsed
    special = parsed.is_unspecified or parsed.is_loopback or parsed.is_multicast or parsed.is_link_local
    return not special and address.canonical != "255.255.255.255"


def _contains_ip(network: Network, address: IpAddress) -> bool:
    return address.parsed in network.parsed


def _contains_cidr(network: Network, other: Network) -> bool:
    return network.bits <= other.bits and _contains_ip(network, IpAddress(other.address))


NETWORK_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ip(string) -> net.IP": _ip,
    "isIP(string) -> bool": succeeds(_ip),
    "ip.isCanonical(string) -> bool": lambda text: _ip(text).canonical == text,
    "net.IP.family() -> int": lambda address: address.parsed.version,
    "net.IP.isUnspecified() -> bool": lambda address: address.parsed.is_unspecified,
    "net.IP.isLoopback() -> bool": lambda address: address.parsed.is_loopback,
    "net.IP.isLinkLocalUnicast() -> bool": lambda address: address.parsed.is_link_local,
    "net.IP.isLinkLocalMulticast() -> bool": _is_link_local_multicast,
    "net.IP.isGlobalUnicast() -> bool": _is_global_unicast,
    "cidr(string) -> net.CIDR": _cidr,
    "isCIDR(string) -> bool": succeeds(_cidr),
    "net.CIDR.containsIP(net.IP) -> bool": _contains_ip,
    "net.CIDR.containsIP(string) -> bool": lambda network, text: _contains_ip(network, _ip(text)),
    "net.CIDR.containsCIDR(net.CIDR) -> bool": _contains_cidr,
    "net.CIDR.containsCIDR(string) -> bool": lambda network, text: _contains_cidr(network, _cidr(text)),
    "net.CIDR.ip() -> net.IP": lambda network: IpAddress(network.address),
    "net.CIDR.prefixLength() -> int": lambda network: network.bits,
    "net.CIDR.masked() -> net.CIDR": lambda network: Network(str(network.parsed.network_address), network.bits),
}


# `url()`, which follows Go's `net/url`. Python's `urlsplit` refuses almost nothing, and cuts differently.

_BAD_ESCAPE = re.compile("%(?![0-9a-fA-F]{2}).{0,2}", re.DOTALL)
_BAD_IN_HOST = re.compile(r"""%(?!25|[89a-fA-F][0-9a-fA-F]).{0,2}|[^-\w.~!$&'()*+,;=:\[\]<>"%\x80-\U0010ffff]""")
_PLAIN = r"-A-Za-z0-9._~!$&'()*+,;=:@%"


@dataclass(frozen=True)
class Url(LibraryValue):
    type_name = "kubernetes.URL"
    scheme: str = ""
    user: str = ""
    host: str = ""
    escaped_path: str = ""
    query: str = ""
    rest: str = ""
    """What only equality looks at: an opaque part, the marks that were written, and the fragment."""


def parse_request_uri(text: str) -> Url:
    """An absolute URL or an absolute path. A `#` is an ordinary character here.

    The errors have Go's words, since `format.uri()` hands them to rules for their messages.
    """
    try:
        return _parse(text, is_request=True)
    except EvaluationError as error:
        raise EvaluationError(f"parse {quote(text)}: {error}") from None


def _url(text: str) -> Url:
    parse_request_uri(text)
    head, _, fragment = text.partition("#")
    _require_escapes(fragment)
    return _parse(head, is_request=False, fragment=fragment)


def _parse(text: str, *, is_request: bool, fragment: str = "") -> Url:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise EvaluationError("net/url: invalid control character in URL")
    if not text:
        raise EvaluationError("empty url")
    if text == "*":
        return Url(escaped_path="*")
    if text.startswith(":"):
        raise EvaluationError("missing protocol scheme")
    scheme, rest = text.split(":", 1) if re.match("[a-zA-Z][-+.a-zA-Z0-9]*:", text) else ("", text)
    path, mark, query = rest.partition("?")
    if not path.startswith("/"):
        if not scheme:
            raise EvaluationError("invalid URI for request")
        return Url(scheme.lower(), query=query, rest=f"{path}{mark}#{fragment}")

    user = host = slashes = ""
    if path.startswith("//") and (scheme or not (is_request or path.startswith("///"))):
        authority, slash, below = path[2:].partition("/")
        slashes, path = "//", slash + below
        user, _, written_host = authority.rpartition("@")
        host = _host(written_host)
        if not re.fullmatch(f"[{_PLAIN}]*", user):
            raise EvaluationError("net/url: invalid userinfo")
    _require_escapes(user)
    _require_escapes(path)
    if not re.fullmatch(rf"[{_PLAIN}/\[\]]*", path):
        path = quote_from_bytes(unquote_to_bytes(path), safe="$&+,/:;=@")
    return Url(scheme.lower(), unquote(user), host, path, query, f"{slashes}{mark}#{fragment}")


def _require_escapes(text: str) -> None:
    if bad := _BAD_ESCAPE.search(text):
        raise EvaluationError(f"invalid URL escape {quote(bad[0])}")


def _host(text: str) -> str:
    if "[" not in text:
        if ":" in text:
            _require_port(text[text.rindex(":") :])
        return _unescape_host(text)
    opening, closing = text.rindex("["), text.rfind("]")
    if closing < 0:
        raise EvaluationError("missing ']' in host")
    port = text[closing + 1 :]
    _require_port(port)
    name = _unescape_host(text[opening + 1 : closing])
    try:
        address = ip_address(name)
    except ValueError:  # Go has a dozen finer reasons besides
        raise EvaluationError(f"invalid host: ParseAddr({quote(name)}): unable to parse IP") from None
    if address.version == 4:
        raise EvaluationError("invalid IP-literal")
    return f"[{name}]{port}"


def _require_port(port: str) -> None:
    if not re.fullmatch("(:[0-9]*)?", port):
        raise EvaluationError(f"invalid port {quote(port)} after host")


def _unescape_host(text: str) -> str:
    bad = _BAD_IN_HOST.search(text)
    if bad and bad[0].startswith("%"):
        raise EvaluationError(f"invalid URL escape {quote(bad[0])}")
    if bad:
        raise EvaluationError(f"invalid character {quote(bad[0])} in host name")
    return unquote(text)


def _name_and_port(url: Url) -> tuple[str, str]:
    name, colon, port = url.host.rpartition(":")
    if not colon or not re.fullmatch("[0-9]*", port):
        name, port = url.host, ""
    return name[1:-1] if name.startswith("[") and name.endswith("]") else name, port


def _query(url: Url) -> dict[str, list[str]]:
    """Go drops a pair that has a semicolon or a broken escape."""
    found: dict[str, list[str]] = {}
    for pair in url.query.split("&"):
        if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):
            key, _, value = pair.partition("=")
            found.setdefault(unquote_plus(key), []).append(unquote_plus(value))
    return found


URL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "url(string) -> kubernetes.URL": _url,
    "isURL(string) -> bool": succeeds(parse_request_uri),
    "kubernetes.URL.getScheme() -> string": lambda url: url.scheme,
    "kubernetes.URL.getHost() -> string": lambda url: url.host,
    "kubernetes.URL.getHostname() -> string": lambda url: _name_and_port(url)[0],
    "kubernetes.URL.getPort() -> string": lambda url: _name_and_port(url)[1],
    "kubernetes.URL.getEscapedPath() -> string": lambda url: url.escaped_path,
    "kubernetes.URL.getQuery() -> map<string, list<string>>": _query,
}

"""`ip()` and `cidr()`. Python's `ipaddress` reads them; what is here besides gives Go's reason for a refusal."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Any

from crdhook.cel.errors import EvaluationError, succeeds
from crdhook.cel.library.go import quote
from crdhook.cel.values import LibraryValue

_NO_NETWORK = "network address parse error during conversion from string"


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


def parse_address(text: str) -> IPv4Address | IPv6Address:
    """Go's `netip.ParseAddr`."""
    try:
        return ip_address(text)
    except ValueError:
        raise EvaluationError(f"ParseAddr({quote(text)}): {_why_no_address(text)}") from None


def _why_no_address(text: str) -> str:
    mark = re.search("[.:%]", text)
    if mark is None:
        return "unable to parse IP"
    if mark[0] == "%":
        return "missing IPv6 address"
    if mark[0] == ".":
        return _why_no_ipv4(text)
    return "zone must be a non-empty string" if text.endswith("%") else _why_no_ipv6(text.partition("%")[0])


def _why_no_ipv4(text: str) -> str:
    rest = text
    for count in range(1, 5):
        digits = rest[: len(rest) - len(rest.lstrip("0123456789"))]
        rest = rest[len(digits) :]
        if len(digits) > 1 and digits[0] == "0":
            return "IPv4 field has octet with leading zero"
        if int(digits[:4] or 0) > 255:
            return "IPv4 field has value >255"
        if not rest:
            break
        if rest[0] != ".":
            return f"unexpected character (at {quote(rest)})"
        if not digits or rest == ".":
            return f"IPv4 field must have at least one digit (at {quote(rest)})"
        if count == 4:
            return "IPv4 address too long"
        rest = rest[1:]
    return "IPv4 address too short"


def _why_no_ipv6(text: str) -> str:
    rest, groups, shortened = text.removeprefix("::"), 0, text.startswith("::")

    def here(problem: str) -> str:
        return f"{problem} (at {quote(rest)})" if rest else problem

    while groups < 8:
        after = rest.lstrip("0123456789abcdefABCDEF")
        if len(rest) - len(after) > 4:
            return here("each group must have 4 or less digits")
        if after == rest:
            return here("each colon-separated field must have at least one digit")
        if after.startswith("."):
            if not shortened and groups != 6:
                return here("embedded IPv4 address must replace the final 2 fields of the address")
            return _why_no_ipv4(rest)
        rest, groups = after, groups + 1
        if not rest:
            break
        if rest[0] != ":":
            return here("unexpected character, want colon")
        if rest == ":":
            return here("colon must be followed by more characters")
        rest = rest[1:]
        if rest[0] == ":":
            if shortened:
                return here("multiple :: in address")
            rest, shortened = rest[1:], True
    if rest:
        return here("trailing garbage after address")
    return "the :: must expand to at least one field of zeros" if shortened else "address string too short"


def _refuse_mapped(address: IPv4Address | IPv6Address, text: str) -> None:
    if isinstance(address, IPv6Address) and address.ipv4_mapped is not None:
        raise EvaluationError(f"IPv4-mapped IPv6 address {quote(text)} is not allowed")


def _ip(text: str) -> IpAddress:
    try:
        address = parse_address(text)
    except EvaluationError as error:
        raise EvaluationError(f"IP Address {quote(text)} parse error during conversion from string: {error}") from None
    if "%" in text:
        raise EvaluationError(f"IP address {quote(text)} with zone value is not allowed")
    _refuse_mapped(address, text)
    return IpAddress(str(address))


def _cidr(text: str) -> Network:
    written, slash, bits = text.rpartition("/")
    try:
        if not slash:
            raise EvaluationError("no '/'")
        address = parse_address(written)
        if "%" in written:
            raise EvaluationError("IPv6 zones cannot be present in a prefix")
        if not re.fullmatch("0|[1-9][0-9]{0,17}", bits):
            raise EvaluationError(f"bad bits after slash: {quote(bits)}")
        if int(bits) > address.max_prefixlen:
            raise EvaluationError("prefix length out of range")
    except EvaluationError as error:
        raise EvaluationError(f"{_NO_NETWORK}: {_NO_NETWORK}: netip.ParsePrefix({quote(text)}): {error}") from None
    try:
        _refuse_mapped(address, text)
    except EvaluationError as error:
        raise EvaluationError(f"{_NO_NETWORK}: {error}") from None
    return Network(str(address), int(bits))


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


def _contains_ip_text(network: Network, text: str) -> bool:
    if not succeeds(_ip)(text):
        raise EvaluationError("no such overload")  # the API server loses the reason
    return _contains_ip(network, _ip(text))


def _contains_cidr(network: Network, other: Network) -> bool:
    return network.bits <= other.bits and _contains_ip(network, IpAddress(other.address))


FUNCTIONS: dict[str, Callable[..., Any]] = {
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
    "net.CIDR.containsIP(string) -> bool": _contains_ip_text,
    "net.CIDR.containsCIDR(net.CIDR) -> bool": _contains_cidr,
    "net.CIDR.containsCIDR(string) -> bool": lambda network, text: _contains_cidr(network, _cidr(text)),
    "net.CIDR.ip() -> net.IP": lambda network: IpAddress(network.address),
    "net.CIDR.prefixLength() -> int": lambda network: network.bits,
    "net.CIDR.masked() -> net.CIDR": lambda network: Network(str(network.parsed.network_address), network.bits),
}

"""`url()`, which follows Go's `net/url`. Python's `urlsplit` refuses almost nothing, and cuts differently."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_from_bytes, unquote, unquote_plus, unquote_to_bytes

from crdhook.cel.errors import EvaluationError, succeeds
from crdhook.cel.library.go import quote
from crdhook.cel.library.network import parse_address
from crdhook.cel.values import LibraryValue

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
    """An absolute URL or an absolute path. A `#` is an ordinary character here."""
    try:
        return _parse(text, is_request=True)
    except EvaluationError as error:
        raise EvaluationError(f"parse {quote(text)}: {error}") from None


def _url(text: str) -> Url:
    try:
        parse_request_uri(text)
        head, _, fragment = text.partition("#")
        try:
            _require_escapes(fragment)
            return _parse(head, is_request=False, fragment=fragment)
        except EvaluationError as error:
            raise EvaluationError(f"parse {quote(text)}: {error}") from None
    except EvaluationError as error:
        raise EvaluationError(f"URL parse error during conversion from string: {error}") from None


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
        address = parse_address(name)
    except EvaluationError as error:
        raise EvaluationError(f"invalid host: {error}") from None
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


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "url(string) -> kubernetes.URL": _url,
    "isURL(string) -> bool": succeeds(parse_request_uri),
    "kubernetes.URL.getScheme() -> string": lambda url: url.scheme,
    "kubernetes.URL.getHost() -> string": lambda url: url.host,
    "kubernetes.URL.getHostname() -> string": lambda url: _name_and_port(url)[0],
    "kubernetes.URL.getPort() -> string": lambda url: _name_and_port(url)[1],
    "kubernetes.URL.getEscapedPath() -> string": lambda url: url.escaped_path,
    "kubernetes.URL.getQuery() -> map<string, list<string>>": _query,
}

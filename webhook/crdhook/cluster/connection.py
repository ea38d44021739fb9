"""Have the package load one cluster and one user into a pool, and add what it lacks: impersonation, TLS, proxies."""

import os
import re
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import msgspec
import urllib3
from msgspec.structs import replace

from crdhook.cluster.kubeconfig import AccessError, ClusterEntry, User

_LOADING = threading.Lock()  # the package shares its temporary files between loaders
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MOST_IDLE = 32
_UNACKNOWLEDGED_MS = 2000


def open_pool(cluster: ClusterEntry, user: User, has_deadline: bool) -> urllib3.PoolManager:
    """The sockets to one server, with the headers that say who is calling. The credentials must be at hand.

    A socket can die in silence. With `has_deadline`, the kernel gives one up soon if a request is not acknowledged,
    which leaves time to try another. A server that is merely slow does acknowledge, and is not asked twice.
    """
    from kubernetes.client import rest  # slow to import
    from kubernetes.config import ConfigException

    try:
        proxy = proxy_for(cluster)
        config, tls = _load(cluster, user)
    except (ConfigException, OSError, ValueError) as error:
        raise AccessError(f"cannot use the kubeconfig's settings for {cluster.server}: {error}") from None
    config.proxy, config.proxy_headers = proxy or (None, None)
    config.no_proxy = None
    config.proxy_ssl_context = tls  # kubectl checks an https proxy against the cluster's CA too
    config.connection_pool_maxsize = _MOST_IDLE
    config.keep_alive = True
    pool: urllib3.PoolManager = rest.RESTClientObject(config).pool_manager
    options = pool.connection_pool_kw
    # `tls` holds these already, and their temporary files are gone, so urllib3 must not load them again.
    options.update(dict.fromkeys(("ca_certs", "ca_cert_data", "cert_file", "key_file")), ssl_context=tls)
    if has_deadline and hasattr(socket, "TCP_USER_TIMEOUT"):
        give_up_soon = socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS
        options["socket_options"] = [*options["socket_options"], give_up_soon]
    pool.headers = urllib3.HTTPHeaderDict(list(_identity_headers(config.api_key.get("BearerToken"), user)))
    return pool


def _load(cluster: ClusterEntry, user: User) -> tuple[Any, ssl.SSLContext]:
    """The package's Configuration for this cluster and user, and a TLS context with their certificates loaded."""
    from kubernetes.client import Configuration
    from kubernetes.config import kube_config

    credentials = msgspec.to_builtins(replace(user, token_file="", auth_provider=None, plugin=None))
    if user.username:
        credentials |= {"username": _as_utf8(user.username), "password": _as_utf8(user.password)}
    chosen = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": msgspec.to_builtins(cluster)}],
        "users": [{"name": "chosen", "user": credentials}],
    }
    package: Any = kube_config
    config = Configuration()
    # The package writes inline data to files. A pod has no such data, and may have nowhere to write.
    inline = cluster.certificate_authority_data or user.client_certificate_data or user.client_key_data
    with _LOADING, ExitStack() as stack:
        folder = None
        if inline:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        package.load_kube_config_from_dict(chosen, "chosen", config, persist_config=False, temp_file_path=folder)
        return config, _tls(config)


def _tls(config: Any) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ssl_ca_cert)
    except ssl.SSLError:
        raise ValueError("its certificate authority must be a PEM certificate") from None
    # Verify as kubectl does. Python 3.13's strict mode also demands extensions that older cluster CAs lack.
    context.verify_flags = (context.verify_flags & ~ssl.VERIFY_X509_STRICT) | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not config.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # the kubeconfig asked for it
    if config.cert_file:
        try:
            context.load_cert_chain(config.cert_file, config.key_file, password="")  # None would prompt
        except ssl.SSLError:
            raise ValueError("the client certificate and its key must be a pair, in PEM and unencrypted") from None
    return context


def _identity_headers(authorization: str | None, user: User) -> Iterator[tuple[str, str]]:
    """The Authorization and Impersonate-* headers, as pairs because a name can repeat."""
    headers = []
    if authorization:
        headers.append(("Authorization", authorization.strip()))
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    for name, value in headers:
        if _CONTROL.search(value):
            raise AccessError(f"the value for the {name} header has a line break or control character; remove it")
        yield name, _as_utf8(value)


def _as_utf8(text: str) -> str:
    """Python sends headers as Latin-1, and the API server reads them as UTF-8."""
    return text.encode().decode("latin-1")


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

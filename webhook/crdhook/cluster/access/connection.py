"""Have the package load one cluster and one user into a pool, and add what it lacks: impersonation, kubectl's TLS."""

import re
import socket
import ssl
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3
from kubernetes.client import Configuration, rest
from kubernetes.config import ConfigException, kube_config
from msgspec.structs import replace

from crdhook.cluster.access.entries import AccessError, ClusterEntry, User
from crdhook.cluster.access.proxy import proxy_for

_LOADING = threading.Lock()  # the package shares its temporary files between loaders
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MOST_IDLE = 32
_UNACKNOWLEDGED_MS = 2000


class Connection:
    """The sockets to one server, and the headers that say who is calling."""

    def __init__(self, cluster: ClusterEntry, user: User, *, hurried: bool = False) -> None:
        """The user's token or certificate must be at hand: no plugin is run here.

        A socket can die in silence. With `hurried`, the kernel gives one up soon if a request is not acknowledged,
        which leaves time to try another. A server that is merely slow does acknowledge, and is not asked twice.
        """
        self._server = cluster.server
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
        self.pool: urllib3.PoolManager = rest.RESTClientObject(config).pool_manager
        # `tls` holds these already, and their temporary files are gone, so urllib3 must not load them again.
        files_loaded = dict.fromkeys(("ca_certs", "ca_cert_data", "cert_file", "key_file"))
        self.pool.connection_pool_kw.update(files_loaded, ssl_context=tls)
        if hurried and hasattr(socket, "TCP_USER_TIMEOUT"):
            impatience = socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS
            self.pool.connection_pool_kw["socket_options"] = [
                *self.pool.connection_pool_kw["socket_options"],
                impatience,
            ]
        self._identity = list(_identity_headers(config.api_key.get("BearerToken"), user))
        self.has_idle = False
        """Whether a request may get a socket that an earlier one left, which can have died since."""

    def send(self, method: str, target: str, headers: Mapping[str, str], **options: Any) -> urllib3.BaseHTTPResponse:
        """One attempt, with no retry or redirect. `target` is a path with its query; `options` go to urllib3."""
        sent = urllib3.HTTPHeaderDict(self._identity)
        sent.update(headers)
        # A ProxyManager's own urlopen would join repeated headers, making one group of several.
        response = urllib3.PoolManager.urlopen(
            self.pool, method, self._server + target, redirect=False, retries=False, headers=sent, **options
        )
        self.has_idle = True
        return response

    def drop_idle(self) -> None:
        """Close the pooled sockets, so that the next request opens a new one."""
        self.pool.clear()
        self.has_idle = False


def _load(cluster: ClusterEntry, user: User) -> tuple[Any, ssl.SSLContext]:
    """The package's Configuration for this cluster and user, and a TLS context with their certificates loaded."""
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

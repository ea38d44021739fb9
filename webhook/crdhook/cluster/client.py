"""The API server as plain dicts and paths. The official client supplies credentials, proxies and connections."""

import os
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, urlencode

import msgspec

from crdhook.cluster.names import FIELD_MANAGER
from crdhook.errors import CrdhookError
from crdhook.jsondata import Object, decode, encode, member
from crdhook.schema.definition import Definition

PatchType = Literal["merge", "json", "strategic", "apply"]
Query = Mapping[str, str | int | None]

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_CONNECT_SECONDS = 5
_WATCH_SECONDS = 60  # also bounds how long a silently dead connection goes unnoticed


class Unreachable(CrdhookError):
    """No answer came. A write may or may not have happened."""


class ApiError(CrdhookError):
    """The API server refused. `status` is the HTTP code and `body` its Status object."""

    def __init__(self, status: int, body: Object, retry_after: float | None = None) -> None:
        self.status = status
        self.body = body
        self.reason = str(body.get("reason") or "")
        self.retry_after = retry_after
        message = " ".join(str(body.get("message") or f"HTTP {status}").split())
        if status == 401:
            message = f"the cluster refused the credentials ({message}); log in again or check the kubeconfig"
        elif status == 403 and " cannot " in message:
            message = f"missing permission: {message}"
        super().__init__(message)


def object_path(definition: Definition, version: str, namespace: str | None = None, name: str | None = None) -> str:
    """The path of one object or, without a name, of the collection."""
    scope = ["namespaces", namespace] if namespace and definition.namespaced else []
    parts = ["apis", definition.group, version, *scope, definition.plural, *([name] if name else [])]
    return "".join(f"/{quote(part, safe='')}" for part in parts)


class Client:
    """Connects on first use, and is safe to share between threads. Never retries a request that may have run."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, timeout: float = 70) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._timeout = timeout  # by default, just above the API server's own 60 s
        self._lock = threading.Lock()
        self._connection: tuple[Any, Any] | None = None

    def connect(self) -> None:
        """Load the credentials now, so that a missing kubeconfig fails early. Sends nothing."""
        self._connect(renew=False)

    def get(self, path: str, query: Query | None = None) -> Object:
        return self.request("GET", path, query=query)

    def find(self, path: str) -> Object | None:
        """Like `get`, but None where there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def create(self, collection: str, body: Object, query: Query | None = None) -> Object:
        return self.request("POST", collection, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def replace(self, path: str, body: Object, query: Query | None = None) -> Object:
        return self.request("PUT", path, body, {"fieldManager": FIELD_MANAGER, **(query or {})})

    def patch(self, path: str, body: Any, how: PatchType = "merge", query: Query | None = None) -> Object:
        query = {"fieldManager": FIELD_MANAGER, **(query or {})}
        return self.request("PATCH", path, body, query, {"Content-Type": PATCH_TYPES[how]})

    def delete(self, path: str, query: Query | None = None) -> Object:
        return self.request("DELETE", path, query=query)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Query | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Object:
        return self.exchange(method, path, body, query, headers)[1]

    def exchange(
        self, method: str, path: str, body: Any, query: Query | None, headers: Mapping[str, str] | None
    ) -> tuple[int, Object]:
        """Like `request`, with the status of the success."""
        with self._open(method, path, body, query, headers, self._timeout) as response:
            return response.status, decode(response.data or b"{}")

    def watch(self, collection: str, query: Query | None = None, accept: str = "application/json") -> Iterator[Object]:
        """Yield `{type, object}` events until the API server ends the watch, which it does after a minute."""
        query = {"watch": "true", "timeoutSeconds": _WATCH_SECONDS, **(query or {})}
        with self._open("GET", collection, None, query, {"Accept": accept}, _WATCH_SECONDS + 10) as response:
            for line in response:
                event = decode(line)
                if event.get("type") == "ERROR":
                    raise ApiError(member(event, "object", "code") or 500, event["object"])
                yield event

    @contextmanager
    def _open(
        self, method: str, path: str, body: Any, query: Query | None, headers: Mapping[str, str] | None, timeout: float
    ) -> Iterator[Any]:
        import urllib3

        parameters = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        for renewed in (False, True):
            config, pool = self._connect(renewed)
            sent = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "crdhook"}
            sent |= {auth["key"]: auth["value"].strip() for auth in config.auth_settings().values() if auth["value"]}
            response = None
            try:
                response = pool.urlopen(
                    method,
                    f"{config.host}{path}{'?' if parameters else ''}{parameters}",
                    body=None if body is None else encode(body),
                    headers={**sent, **(headers or {})},
                    timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=timeout),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                )
                if response.status == 401 and not renewed:
                    continue  # the token may have been replaced since it was read
                if response.status >= 300:
                    raise _refusal(response)
                yield response
                return
            except urllib3.exceptions.HTTPError as error:
                raise Unreachable(f"cannot reach the cluster at {config.host}: {error.__cause__ or error}") from error
            except msgspec.DecodeError as error:
                raise Unreachable(f"{config.host} did not answer {path} with JSON; is it an API server?") from error
            finally:
                if response is not None:
                    response.close()  # a connection that was read to the end is back in the pool already
                    response.release_conn()

    def _connect(self, renew: bool) -> tuple[Any, Any]:
        with self._lock:
            if renew or self._connection is None:
                self._connection = _connect(self._kubeconfig, self._context)
            return self._connection


def _refusal(response: Any) -> ApiError:
    try:
        body = decode(response.data)
    except msgspec.DecodeError:
        body = None
    if type(body) is not dict:
        body = {"message": f"HTTP {response.status}: {response.data[:200].decode(errors='replace')}"}
    wait = response.headers.get("Retry-After", "")
    return ApiError(response.status, body, float(wait) if wait.isdecimal() else None)


def _connect(kubeconfig: str | None, context: str | None) -> tuple[Any, Any]:
    """Find credentials in kubectl's order: the flag, $KUBECONFIG, ~/.kube/config, the pod's service account."""
    named = kubeconfig or os.environ.get("KUBECONFIG")
    source = named or "~/.kube/config"
    exists = any(Path(os.path.expanduser(part)).is_file() for part in source.split(os.pathsep))
    if not exists and (named or context or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise CrdhookError(f"no kubeconfig at {source}; pass --kubeconfig or set KUBECONFIG")

    from kubernetes.client.configuration import Configuration
    from kubernetes.client.rest import RESTClientObject
    from kubernetes.config import incluster_config, kube_config

    loaders: Any = kube_config if exists else incluster_config
    config = Configuration()
    try:
        if exists:
            loaders.load_kube_config(source, context, config, persist_config=False)
        else:
            loaders.load_incluster_config(config)
        pool = RESTClientObject(config).pool_manager
        files_loaded = dict.fromkeys(("ca_certs", "ca_cert_data", "cert_file", "key_file"))
        pool.connection_pool_kw.update(files_loaded, ssl_context=_tls(config), maxsize=32)
    except Exception as error:  # the loaders pass on whatever YAML, files and credential plugins raise
        what = f"the kubeconfig {source}" if exists else "the pod's service account"
        raise CrdhookError(f"cannot use {what}: {' '.join(str(error).split())}") from error
    return config, pool


def _tls(config: Any) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=config.ssl_ca_cert)
    # Verify as kubectl does. Python 3.13's strict mode also demands extensions that older cluster CAs lack.
    context.verify_flags = (context.verify_flags & ~ssl.VERIFY_X509_STRICT) | ssl.VERIFY_X509_PARTIAL_CHAIN
    if not config.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if config.cert_file:
        context.load_cert_chain(config.cert_file, config.key_file)
    return context

"""Find and merge kubeconfig files, and choose a context.

The package's merge takes the last `current-context` where kubectl takes the first, refuses an empty file, looks for a
user's files beside the cluster's kubeconfig, and quotes credentials in its errors.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from crdhook.errors import PermissionDenied
from crdhook.files.documents import read_documents
from crdhook.files.sources import FileError, read_source
from crdhook.problems import printable


class AccessError(PermissionDenied):
    """The kubeconfig, or the login that it describes, cannot be used. No request was sent."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Extension(Struct):
    """An item of a cluster's `extensions`. One of them may hold settings for an exec plugin."""

    name: str = ""
    extension: Any = None


class ClusterEntry(Struct, rename="kebab", omit_defaults=True):
    """Where an API server is, and how to verify it."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(Struct):
    """An item of an exec plugin's `env`."""

    name: str = ""
    value: str = ""


class Plugin(Struct, rename="camel"):
    """A user's `exec`: a command that prints credentials."""

    command: str = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Struct):
    """A user's `auth-provider`. Only `oidc` is left in kubectl."""

    name: str = ""
    config: dict[str, str] = {}


class User(Struct, rename="kebab", omit_defaults=True):
    """Credentials or a way to get them, and whom to impersonate (`as_*`)."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    plugin: Plugin | None = field(default=None, name="exec")
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @property
    def has_certificate(self) -> bool:
        """Whether there is a client certificate, in a file or inline."""
        return bool(self.client_certificate or self.client_certificate_data)

    def without_credentials(self) -> "User":
        """Only whom to impersonate."""
        return User(
            as_user=self.as_user, as_uid=self.as_uid, as_groups=self.as_groups, as_user_extra=self.as_user_extra
        )


class Context(Struct):
    """The names of a cluster and of a user."""

    cluster: str = ""
    user: str = ""


class NamedEntry(Struct):
    """An item of `clusters`, `users` or `contexts`, which sets the field of that name."""

    name: str = ""
    cluster: ClusterEntry = field(default_factory=ClusterEntry)
    user: User = field(default_factory=User)
    context: Context = field(default_factory=Context)


class Kubeconfig(Struct, rename="kebab"):
    """One file, before it is merged with others."""

    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: list[NamedEntry] = []
    users: list[NamedEntry] = []
    contexts: list[NamedEntry] = []


@dataclass(frozen=True)
class Destination:
    """The cluster to act on, and as whom."""

    context: str | None
    """None for the pod's service account."""
    cluster: ClusterEntry
    user: User
    user_name: str = ""
    user_file: str = ""
    """The kubeconfig that defines the user."""
    files: tuple[str, ...] = ()
    """Every kubeconfig that was merged."""

    def __str__(self) -> str:
        where = "this pod's cluster" if self.context is None else f'context "{self.context}"'
        text = f"{where} at {self.cluster.server}"
        if self.user.as_user:
            text += f' as "{self.user.as_user}"'
        return printable(text)


class Login(NamedTuple):
    """Credentials that are ready to send, and how long they last."""

    user: User
    """With the token or certificate to present."""
    expires: float = math.inf
    """In seconds since the epoch."""


_Files = dict[str, Kubeconfig]


def find_target(kubeconfig: str | None, context: str | None) -> Destination:
    """Look in kubectl's order: the flag, $KUBECONFIG, ~/.kube/config, the pod's service account."""
    listed = os.environ.get("KUBECONFIG")
    if kubeconfig:
        source, paths = kubeconfig, [os.path.expanduser(kubeconfig)]
    elif listed:
        source, paths = listed, listed.split(os.pathsep)
    else:
        source, paths = "~/.kube/config", [os.path.expanduser("~/.kube/config")]
    files = {path: read(path) for path in _present(paths)}
    context = context or next((file.current_context for file in files.values() if file.current_context), None)
    if not (context or kubeconfig or listed) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _service_account()
    if not files:
        raise AccessError(f"no kubeconfig at {source}; pass --kubeconfig or set KUBECONFIG")
    try:
        return _choose(files, context)
    except AccessError as error:
        raise AccessError(f"cannot use the kubeconfig {source}: {error}") from None


def with_saved_credentials(target: Destination) -> Destination:
    """Take up a login made since the files were read, unless they now mean another cluster or user."""
    try:
        now = _choose({path: read(path) for path in target.files if os.path.isfile(path)}, target.context)
    except AccessError:
        return target
    same_user = (
        now.user_name == target.user_name and now.user.without_credentials() == target.user.without_credentials()
    )
    if same_user and now.cluster == target.cluster:
        return now
    return target


def _present(paths: list[str]) -> Iterator[str]:
    """The absolute paths of those files that exist.

    Only a missing file is passed over. Passing over an unreadable one could choose another cluster.
    """
    for path in filter(None, paths):
        try:
            os.stat(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise AccessError(f"cannot use the kubeconfig {path}: {error.strerror}; correct the path") from None
        yield str(Path(path).absolute())


def read(path: str) -> Kubeconfig:
    """One file. Like kubectl, this takes its first document only."""
    try:
        documents = read_documents(read_source(path))
        if not documents:
            return Kubeconfig()
        file = msgspec.convert(_without_nulls(documents[0].root.value), Kubeconfig)
    except FileError as error:
        raise AccessError(f"cannot use the kubeconfig {error}") from None
    except msgspec.ValidationError as error:
        raise AccessError(f"cannot use the kubeconfig {path}: {error}; correct or quote that value") from None
    for what, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        names = set()
        for entry in entries:
            if entry.name in names:
                raise AccessError(f'cannot use the kubeconfig {path}: two {what} are named "{entry.name}"; keep one')
            names.add(entry.name)
    return file


def _without_nulls(value: Any) -> Any:
    """kubectl reads a null as an absent value, and writes some itself, such as `users: null`."""
    if type(value) is list:
        return [_without_nulls(item) for item in value if item is not None]
    if type(value) is dict and "extension" not in value:  # an extension is a plugin's own data
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return value


def _choose(files: _Files, name: str | None) -> Destination:
    """The cluster and the user of the named context, checked, and with their files' paths made absolute."""
    if not name:
        raise AccessError("it has no current-context; pass --context, or run `kubectl config use-context`")
    context = _first(files, "context", name)[1].context
    cluster_file, entry = _first(files, "cluster", context.cluster)
    cluster = entry.cluster
    cluster.server = _base_url(cluster.server, context.cluster)
    cluster.certificate_authority = _beside(cluster_file, cluster.certificate_authority)

    user_file, user = "", User()
    if context.user:
        user_file, entry = _first(files, "user", context.user)
        user = entry.user
    user.client_certificate = _beside(user_file, user.client_certificate)
    user.client_key = _beside(user_file, user.client_key)
    user.token_file = _beside(user_file, user.token_file)
    if user.plugin and os.path.dirname(user.plugin.command):  # a bare name is looked up on PATH
        user.plugin.command = _beside(user_file, user.plugin.command)

    for fault in _cluster_faults(cluster):
        raise AccessError(f'the cluster "{context.cluster}" {fault}')
    for fault in _user_faults(user):
        raise AccessError(f'the user "{context.user}" {fault}')
    if cluster.server.startswith("http:"):  # kubectl sends no credentials without TLS
        user = user.without_credentials()
    return Destination(name, cluster, user, context.user, user_file, tuple(files))


def _first(files: _Files, what: str, name: str) -> tuple[str, NamedEntry]:
    """The first file that defines a name, and its entry. Later files add nothing to that entry."""
    for path, file in files.items():
        for entry in getattr(file, f"{what}s"):
            if entry.name == name:
                return path, entry
    raise AccessError(f'it has no {what} "{name}"; see `kubectl config get-{what}s`')


def _beside(kubeconfig: str, path: str) -> str:
    """Resolve a path from the folder of the kubeconfig that names it. An empty path stays empty."""
    return path and os.path.normpath(os.path.join(os.path.dirname(kubeconfig), path))


def _base_url(server: str, name: str) -> str:
    """Without a scheme, kubectl means http. The error leaves the value out, since it may hold a password."""
    if "://" not in server:
        server = f"http://{server}"
    try:
        url = urlsplit(server)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc:
            return f"{url.scheme}://{url.netloc}{url.path.rstrip('/')}"
    except ValueError:
        pass
    raise AccessError(f'the cluster "{name}" needs a server of the form https://HOST[:PORT][/PREFIX]')


def _cluster_faults(cluster: ClusterEntry) -> Iterator[str]:
    """What kubectl refuses, and the package would settle by guessing."""
    if cluster.certificate_authority and cluster.certificate_authority_data:
        yield "has both certificate-authority and certificate-authority-data; keep one"
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    if has_authority and cluster.insecure_skip_tls_verify and cluster.server.startswith("https:"):
        yield "has both a certificate authority and insecure-skip-tls-verify; keep one"


def _user_faults(user: User) -> Iterator[str]:
    if user.client_certificate and user.client_certificate_data:
        yield "has both client-certificate and client-certificate-data; keep one"
    if user.has_certificate and bool(user.client_key) == bool(user.client_key_data):
        yield "has a client certificate, so give it either client-key or client-key-data"
    if (user.token or user.token_file) and (user.username or user.password):
        yield "has both a token and a username or password; keep one"
    if user.plugin and user.auth_provider:
        yield "has both exec and auth-provider; keep one"
    if user.plugin and not (user.plugin.command and user.plugin.api_version):
        yield "has an exec plugin without a command or an apiVersion; add it"
    if user.auth_provider and user.auth_provider.name != "oidc":
        yield f'has the auth-provider "{user.auth_provider.name}", which kubectl has dropped too; use an exec plugin'
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        yield "has as-uid, as-groups or as-user-extra without `as`; name the user to impersonate"


def _service_account() -> Destination:
    """The pod's own cluster. The token is given as its file, because the kubelet replaces it."""
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, incluster_config

    package: Any = incluster_config
    loaded: Any = Configuration()
    try:
        package.load_incluster_config(loaded)
    except (ConfigException, OSError) as error:
        raise AccessError(f"cannot use the pod's service account: {error}") from None
    cluster = ClusterEntry(server=loaded.host, certificate_authority=loaded.ssl_ca_cert)
    return Destination(None, cluster, User(token_file=package.SERVICE_TOKEN_FILENAME))

"""The entries of a kubeconfig, typed as kubectl types them. An empty value is the same as none."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from crdhook.errors import CrdhookError
from crdhook.text import printable


class AccessError(CrdhookError):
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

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
    name: str = ""
    extension: Any = None


class ClusterEntry(Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] = []


class Variable(Struct):
    name: str = ""
    value: str = ""


class Plugin(Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, str] = {}


class User(Struct, rename="kebab", omit_defaults=True):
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
        return bool(self.client_certificate or self.client_certificate_data)

    def without_credentials(self) -> "User":
        return User(
            as_user=self.as_user, as_uid=self.as_uid, as_groups=self.as_groups, as_user_extra=self.as_user_extra
        )


class Context(Struct):
    cluster: str = ""
    user: str = ""


class NamedEntry(Struct):
    """An item of `clusters`, `users` or `contexts`, which sets the field of that name."""

    name: str = ""
    cluster: ClusterEntry = field(default_factory=ClusterEntry)
    user: User = field(default_factory=User)
    context: Context = field(default_factory=Context)


class Kubeconfig(Struct, rename="kebab"):
    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: list[NamedEntry] = []
    users: list[NamedEntry] = []
    contexts: list[NamedEntry] = []


@dataclass(frozen=True)
class Target:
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
        who = f' as "{self.user.as_user}"' if self.user.as_user else ""
        return printable(f"{where} at {self.cluster.server}{who}")


class Login(NamedTuple):
    user: User
    """With the token or certificate to present."""
    expires: float = math.inf
    """In seconds since the epoch."""

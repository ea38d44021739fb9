"""Get a user's credentials by the method that kubectl would pick, and keep them until they expire."""

import threading
import time
from pathlib import Path

from msgspec.structs import replace

from crdhook.cluster.access import oidc, plugin
from crdhook.cluster.access.connection import Connection
from crdhook.cluster.access.entries import AccessError, Destination, Login, User
from crdhook.cluster.access.kubeconfig import with_saved_credentials

_TOKEN_FILE_SECONDS = 60


class Session:
    """Renews credentials, but keeps its cluster and user, whatever becomes of the kubeconfig. Safe between threads."""

    def __init__(self, target: Destination, *, hurried: bool = False) -> None:
        self._target, self._hurried = target, hurried
        self._lock = threading.Lock()  # a plugin may prompt, so only one thread runs it
        self._login = Login(User(), expires=0)
        self._connection: Connection | None = None

    def connection(self) -> Connection:
        """A connection with credentials that have not expired. Logs in first, if that is needed."""
        with self._lock:
            if self._connection is None or time.time() >= self._login.expires:
                login = _log_in(self._target)
                if self._connection is None or login.user != self._login.user:
                    self._connection = Connection(self._target.cluster, login.user, hurried=self._hurried)
                self._login = login
            return self._connection

    def refused(self, connection: Connection) -> None:
        """Log in afresh for the next request, unless another thread has done so since."""
        with self._lock:
            if self._connection is connection:
                self._connection = None
                self._target = with_saved_credentials(self._target)


def _log_in(target: Destination) -> Login:
    """Use the first method that the user has, in kubectl's order.

    The package's order differs: it prefers the auth-provider to a token, a token to its file, and a plugin to a
    certificate.
    """
    user = target.user
    if user.token_file:
        return Login(replace(user, token=_read_token(user)), time.time() + _TOKEN_FILE_SECONDS)
    if user.token or user.username:
        return Login(user)
    if user.auth_provider:
        return oidc.log_in(target, user.auth_provider.config)
    if user.plugin and not user.has_certificate:
        return plugin.log_in(target, user.plugin)
    return Login(user)


def _read_token(user: User) -> str:
    """A `token` stands in for a file that cannot be read, as in kubectl."""
    try:
        token = Path(user.token_file).read_text(encoding="utf-8", errors="replace").strip()
        fault = "it is empty"
    except OSError as error:
        token, fault = "", str(error.strerror)
    if not (token or user.token):
        raise AccessError(f"cannot use the tokenFile {user.token_file}: {fault}; log in again, or correct the path")
    return token or user.token

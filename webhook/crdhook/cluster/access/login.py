"""Get a user's credentials by the method that kubectl would pick."""

import time
from pathlib import Path

from msgspec.structs import replace

from crdhook.cluster.access import oidc, plugin
from crdhook.cluster.access.kubeconfig import AccessError, Destination, Login, User

_TOKEN_FILE_SECONDS = 60


def log_in(target: Destination) -> Login:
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

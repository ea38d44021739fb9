"""Get a user's credentials by the method that kubectl would pick.

The `kubernetes` package, called "the package" here, loads a cluster and a user into a connection pool. This file and
`kubeconfig` stand in for the steps that it takes differently from kubectl, and each says how.
"""

import base64
import math
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
import urllib3
from msgspec.structs import replace

from crdhook.cluster import kubeconfig
from crdhook.cluster.connection import open_pool
from crdhook.cluster.kubeconfig import AccessError, ClusterEntry, Destination, Login, Plugin, User
from crdhook.errors import CrdhookError
from crdhook.files.documents import read_documents
from crdhook.files.rewrite import rewrite
from crdhook.files.sources import read_source
from crdhook.jsontree.values import Object, clone, decode, encode, member

# Refresh the tokens of the `oidc` auth-provider, and save them, since a refresh token is often good only once.
#
# The package skips TLS verification where no CA is named, goes on with the old token when the refresh is refused, and
# saves by truncating the file without kubectl's lock.

_Config = dict[str, str]
_EARLY_SECONDS = 10  # so that a token does not expire on its way
_LOCK_SECONDS = 10
_ISSUER_SECONDS = 30


class _Answer(msgspec.Struct):
    """The fields that matter in the issuer's discovery document and token response."""

    token_endpoint: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None


def log_in_by_oidc(target: Destination, config: _Config) -> Login:
    """Log in with the id-token in the auth-provider's `config`, refreshed first if it has expired."""
    try:
        if _expiry(config) <= time.time():
            with _locked(target.user_file):
                config = _renewed(target, config)
        return Login(replace(target.user, token=config["id-token"]), _expiry(config))
    except CrdhookError as error:
        raise AccessError(f'cannot log in as the OIDC user "{target.user_name}": {error}') from None


def _expiry(config: _Config) -> float:
    """When to stop using the id-token, in seconds since the epoch. 0 if there is none."""
    if not config.get("id-token"):
        return 0
    try:
        _, claims, _ = config["id-token"].split(".")
        return float(member(decode(base64.urlsafe_b64decode(f"{claims}==")), "exp") or 0) - _EARLY_SECONDS
    except (ValueError, TypeError, msgspec.DecodeError):
        raise AccessError("its id-token is not a JWT; log in again") from None


@contextmanager
def _locked(path: str) -> Iterator[None]:
    """Take the lock file that kubectl takes to write a kubeconfig."""
    lock, deadline = f"{path}.lock", time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            os.close(os.open(lock, os.O_CREAT | os.O_EXCL, 0o600))
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                raise AccessError(f"{lock} exists; delete it if no kubectl or crdhook is running") from None
            time.sleep(0.05)
        except OSError as error:
            raise AccessError(f"new tokens cannot be saved in {path}: {error.strerror}; use a writable copy") from None
    try:
        yield
    finally:
        os.remove(lock)


def _renewed(target: Destination, first_read: _Config) -> _Config:
    """The config with a new id-token, which is also saved in the kubeconfig. Call it with the file locked."""
    config = _saved(target)  # kubectl may have refreshed the tokens since
    if any(config.get(key) != first_read.get(key) for key in ("idp-issuer-url", "client-id")):
        raise AccessError(f"its entry in {target.user_file} has changed; run again")
    if _expiry(config) > time.time():
        return config
    for key in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(key):
            raise AccessError(f"it has no valid id-token, and no {key} to get one with; log in again")
    _save(target, {})  # a file that cannot be written must show before the refresh token is spent
    answer = _refresh(config)
    tokens = {"id-token": answer.id_token, "refresh-token": answer.refresh_token}
    changes = {key: token for key, token in tokens.items() if token}
    _save(target, changes)
    if not answer.id_token:
        raise AccessError("the issuer sent no id_token; log in again, with the scope openid")
    return config | changes


def _saved(target: Destination) -> _Config:
    """The auth-provider's config as the kubeconfig has it now. Empty if the user is gone."""
    for entry in kubeconfig.read(target.user_file).users:
        if entry.name == target.user_name and entry.user.auth_provider:
            return entry.user.auth_provider.config
    return {}


def _save(target: Destination, changes: _Config) -> None:
    """Write these keys to the user's config. Every other line stays, and so do the file's mode and any link to it."""
    source = read_source(target.user_file)
    document = read_documents(source)[0]
    value = clone(document.root.value)
    for entry in value["users"]:
        if member(entry, "name") == target.user_name:
            entry["user"]["auth-provider"]["config"].update(changes)
    source.write(source.text[: document.start] + rewrite(document, value) + source.text[document.end :])


def _refresh(config: _Config) -> _Answer:
    """Spend the refresh token at the issuer's token endpoint, and return the new tokens."""
    issuer = config["idp-issuer-url"].removesuffix("/")
    status, discovery = _ask(config, f"{issuer}/.well-known/openid-configuration")
    if not discovery.token_endpoint:
        raise AccessError(f"{issuer} names no token endpoint (HTTP {status}); check idp-issuer-url")
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client, secret = config["client-id"], config.get("client-secret", "")
    # Issuers differ in where they take the client's credentials. kubectl tries the header, then the form.
    basic = urllib3.make_headers(basic_auth=f"{quote_plus(client)}:{quote_plus(secret)}")
    status, answer = _ask(config, discovery.token_endpoint, form, basic)
    if status != 200 or answer.error:
        form["client_id"] = client
        if secret:
            form["client_secret"] = secret
        status, answer = _ask(config, discovery.token_endpoint, form)
    if status != 200 or answer.error:
        raise AccessError(f"{issuer} refused the refresh token ({answer.error or f'HTTP {status}'}); log in again")
    return answer


def _ask(
    config: _Config, url: str, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> tuple[int, _Answer]:
    """GET a URL of the issuer, or POST a form to it. Returns the status, and an answer that is empty if not JSON."""
    issuer = ClusterEntry(
        server=url,
        certificate_authority=config.get("idp-certificate-authority", ""),
        certificate_authority_data=config.get("idp-certificate-authority-data", ""),
    )
    method, body = "GET", None
    if form:
        method, body = "POST", urlencode(form)
    try:
        response = open_pool(issuer, User(), False).urlopen(
            method,
            url,
            body=body,
            headers={"Content-Type": "application/x-www-form-urlencoded", **(headers or {})},
            timeout=_ISSUER_SECONDS,
            redirect=not form,
            retries=urllib3.Retry(total=None, connect=False, read=False, other=0, redirect=5),
        )
    except urllib3.exceptions.HTTPError as error:
        raise AccessError(f"cannot reach {url}: {error.__cause__ or error}") from None
    try:
        return response.status, msgspec.json.decode(response.data, type=_Answer)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return response.status, _Answer()


# Run an exec credential plugin.
#
# The package hides its prompt when stdout is not a terminal, runs it in another folder, runs it for every request in a
# token's last five minutes, and goes on as nobody when it fails.

_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def log_in_by_plugin(target: Destination, plugin: Plugin) -> Login:
    """Run the plugin, and return the user with the token or the certificate that it printed."""
    try:
        status = _status(plugin, _run(plugin, target.cluster))
    except (AccessError, OSError, ValueError) as error:
        message = f'cannot log in as the user "{target.user_name}" with the exec plugin {plugin.command}: {error}'
        raise AccessError(message) from None
    user = replace(
        target.user,
        token=status.token or "",
        client_certificate_data=_base64(status.client_certificate_data or ""),
        client_key_data=_base64(status.client_key_data or ""),
    )
    expiry = status.expiration_timestamp
    if expiry is None or expiry.year == 1:  # Go's zero time
        return Login(user, math.inf)
    return Login(user, expiry.timestamp())


def _run(plugin: Plugin, cluster: ClusterEntry) -> bytes:
    """What the plugin prints. It shares our stderr, and our stdin only if a terminal: piped input is not for it."""
    program = shutil.which(plugin.command)
    if program is None:
        hint = " ".join(plugin.install_hint.split()) or "Install it, or correct the kubeconfig"
        raise AccessError(f"there is no such executable. {hint}")
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise AccessError("its interactiveMode is Always, and stdin is not a terminal; run this in one")
    spec: Object = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = encode(request).decode()
    stdin = None if interactive else subprocess.DEVNULL
    done = subprocess.run([program, *plugin.args], env=environment, stdin=stdin, stdout=subprocess.PIPE)
    if done.returncode:
        raise AccessError(f"it exited with {done.returncode}; see what it printed on stderr, and log in again")
    return done.stdout


def _cluster_info(cluster: ClusterEntry) -> Object:
    """The ExecCredential's `spec.cluster`, for a plugin with `provideClusterInfo`."""
    authority = cluster.certificate_authority_data
    if cluster.certificate_authority:
        authority = base64.b64encode(Path(cluster.certificate_authority).read_bytes()).decode()
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _status(plugin: Plugin, output: bytes) -> _Status:
    """The credentials in the plugin's output. No error quotes the output, since it may hold them."""
    try:
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AccessError(f"it did not print an ExecCredential ({error}); check its args") from None
    if answer.api_version != plugin.api_version:
        raise AccessError(f"it answered in {answer.api_version}, not {plugin.api_version}; correct its apiVersion")
    status = answer.status
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise AccessError("it gave a certificate or a key, but not both; log in again")
    if not (status.token or status.client_certificate_data):
        raise AccessError("it gave neither a token nor a certificate; log in again")
    return status


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


# Choosing the method.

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
        return log_in_by_oidc(target, user.auth_provider.config)
    if user.plugin and not user.has_certificate:
        return log_in_by_plugin(target, user.plugin)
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

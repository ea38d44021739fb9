"""Run an exec credential plugin.

The package hides its prompt when stdout is not a terminal, runs it in another folder, runs it for every request in a
token's last five minutes, and goes on as nobody when it fails.
"""

import base64
import math
import os
import shutil
import subprocess
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crdhook.cluster.access.kubeconfig import AccessError, ClusterEntry, Destination, Login, Plugin
from crdhook.jsontree.values import Object, encode

_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


def log_in(target: Destination, plugin: Plugin) -> Login:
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

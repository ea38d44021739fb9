"""`crdhook serve`: run the server."""

import shlex
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

from crdhook.app.loading import load_app
from crdhook.cli.options import (
    app_option,
    check_mode_option,
    cluster_options,
    duration,
    parsed,
    policy_options,
    require_checks,
    size,
)
from crdhook.install.names import PORT, PROBE_PORT, Service

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PORT = click.IntRange(0, 65535)
_SHORTEST_LEAF = timedelta(seconds=5)


def _duration_option(name: str, default: str | None, text: str, **more: Any) -> Callable[[_Command], _Command]:
    more |= {"show_default": True, "show_envvar": True, "metavar": "TIME", "callback": parsed(duration)}
    return click.option(name, default=default, help=text, **more)


@click.command("serve")
@app_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on; '' for all.")
@click.option("--port", type=_PORT, default=PORT, show_default=True, help="HTTPS: /convert, /validate, /mutate.")
@click.option(
    "--probe-port", type=_PORT, default=PROBE_PORT, show_default=True, help="HTTP: /healthz, /readyz, /metrics."
)
@click.option(
    "--cert-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of tls.crt and tls.key. Default: certs, or with --service the Secret NAME-tls.",
)
@click.option("--client-ca-file", metavar="FILE", help="Accept only callers with a certificate from this CA.")
@click.option(
    "--service",
    metavar="NAMESPACE/NAME[:PORT]",
    callback=parsed(Service.parse),
    help="In-cluster mode: keep the CRDs and webhook configurations pointing at this Service.",
)
@click.option("--manage-crds", is_flag=True, help="With --service: create the CRDs, and move them to this release.")
@_duration_option("--settle", "5s", "How long API servers get to see a change of a CRD. 0 waits for nothing.")
@_duration_option("--request-timeout", "60s", "The API servers' flag of this name.", envvar="CRDHOOK_REQUEST_TIMEOUT")
@_duration_option("--cert-lifetime", "30d", "Of the serving certificates in the Secret.")
@_duration_option("--ca-lifetime", "3650d", "Of the CA in the Secret.")
@_duration_option(
    "--shutdown-delay", None, "Serve at least this long after SIGTERM. Default: 5s with --service, else 0."
)
# A 3 MiB object that is all `<` grows sixfold in JSON, and admission sends it twice.
@click.option(
    "--max-body", default="64Mi", show_default=True, metavar="SIZE", callback=parsed(size), help="The largest review."
)
@click.option(
    "--max-memory",
    metavar="SIZE",
    callback=parsed(size),
    help="For the server and its workers together. Default: 512Mi, or the container's limit if that is lower.",
)
@click.option(
    "--cores",
    type=click.IntRange(1, 32),
    help="How many cores the workers keep busy. Default: the container's CPU limit, or the machine's cores; at most 8.",
)
@click.option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True
)
@check_mode_option
@cluster_options
@policy_options
def serve_command(
    app_location: str,
    settle: timedelta,
    request_timeout: timedelta,
    cert_lifetime: timedelta,
    ca_lifetime: timedelta,
    shutdown_delay: timedelta | None,
    log_level: str,
    **flags: Any,
) -> None:
    """Answer conversion and admission reviews over HTTPS.

    Needs no cluster. Where the certificate folder is empty, it makes a certificate for localhost there. With
    --service, the admission flags shape the webhook configurations that it writes.
    """
    if cert_lifetime < _SHORTEST_LEAF:
        raise click.BadParameter("must be at least 5s", param_hint="'--cert-lifetime'")
    if ca_lifetime < 3 * cert_lifetime:
        raise click.BadParameter("must be at least three times --cert-lifetime", param_hint="'--ca-lifetime'")
    if flags["manage_crds"] and not flags["service"]:
        raise click.UsageError("--manage-crds needs --service")
    if shutdown_delay is None:
        shutdown_delay = timedelta(seconds=5 if flags["service"] else 0)

    # Imported here, so that `--help` and wrong usage need not wait for the server's libraries.
    from crdhook.certs.rotation import Lifetimes
    from crdhook.lifecycle.release.steps import Timing
    from crdhook.server import logs
    from crdhook.server.process import Settings, run

    logs.configure(log_level)
    settings = Settings(
        timing=Timing(settle.total_seconds(), request_timeout.total_seconds()),
        lifetimes=Lifetimes(ca_lifetime, cert_lifetime),
        shutdown_delay=shutdown_delay.total_seconds(),
        **flags,
    )
    app = load_app(app_location)
    require_checks(app, settings.check_modes)

    def announce(url: str, probes: str, ca_file: Path) -> None:
        app_flag = ""
        if app_location != "conversions":
            app_flag = f" --app {shlex.quote(app_location)}"
        click.echo(
            f"Serving {app.summary()} at {url}\n"
            f"Try, in another terminal:\n"
            f"  curl {probes}/readyz\n"
            f"  crdhook register{app_flag} --url {url} --ca-file {shlex.quote(str(ca_file))}"
            f"   # for an API server on this machine\n"
            f"Ctrl-C stops it."
        )

    run(app, settings, announce)

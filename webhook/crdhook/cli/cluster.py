"""The commands that look at a cluster, or change it."""

import functools
import math
import re
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from crdhook.app.loading import load_app
from crdhook.certs.rotation import pem, read_certificates
from crdhook.cli.options import (
    all_namespaces_option,
    app_option,
    chosen_kinds,
    chunk_option,
    cluster_options,
    converted_kinds,
    dry_run_option,
    duration,
    kinds_argument,
    parsed,
    policy_options,
)
from crdhook.cli.reports import ProgressLine, announce_cluster, finish, output_option, table
from crdhook.cluster.client import ApiClient
from crdhook.cluster.kubeconfig import Destination
from crdhook.cluster.wiring import register
from crdhook.errors import CrdhookError
from crdhook.install.names import OWN_NAMESPACE, Service
from crdhook.install.webhooks import ROUTES, Address, Policy, own_namespace
from crdhook.lifecycle.doctor import check_release, diagnose
from crdhook.lifecycle.doctor.admission import find_stale
from crdhook.lifecycle.migrate import Migration
from crdhook.lifecycle.release import release_status
from crdhook.lifecycle.report import Findings, Report
from crdhook.lifecycle.retire import Retirement
from crdhook.lifecycle.unregister import dependence, detach, obstacles
from crdhook.problems import printable

# The flags of the commands that rewrite every object: `migrate` and `retire`.


def _refuse_namespace(_: click.Context, __: click.Parameter, value: str | None) -> None:
    if value is not None:
        raise click.UsageError("-n cannot be used: storedVersions speaks for all namespaces, so all are covered")


def _check_qps(_: click.Context, __: click.Parameter, value: float) -> float:
    if not math.isfinite(value) or (value and value < 0.01):
        raise click.BadParameter("use 0.01 or more, or 0 for no limit")
    return value


def migration_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags of a migration and of its cluster.

    In their place the command gets `migration_of`, a function from a CRD's name to its `Migration`.
    """

    @dry_run_option
    @click.option(
        "--qps",
        default=50.0,
        show_default=True,
        metavar="N",
        callback=_check_qps,
        help="The most writes in a second; 0 for no limit.",
    )
    @chunk_option
    @click.option(
        "--settle",
        default="5s",
        show_default=True,
        metavar="TIME",
        callback=parsed(duration),
        help="How long other API servers get to see a change of the CRD's versions. Writes that began by then get "
        "60s more. 0 waits for neither.",
    )
    @click.option("-n", "--namespace", hidden=True, expose_value=False, callback=_refuse_namespace)
    @all_namespaces_option
    @cluster_options
    @functools.wraps(command)
    def with_migration(dry_run: bool, qps: float, chunk_size: int, settle: timedelta, **others: Any) -> None:
        api = ApiClient(others.pop("kubeconfig"), others.pop("context")).paced(qps, chunk_size)

        def migration_of(name: str) -> Migration:
            announce_cluster(api)
            say = functools.partial(click.echo, err=True)
            return Migration(
                api, api.crd(name), ProgressLine(), dry_run=dry_run, settle=settle.total_seconds(), say=say
            )

        command(migration_of=migration_of, **others)

    return with_migration


# `crdhook register`: point a cluster at a server that has a URL.


def _base_url(text: str) -> str:
    """Check `--url` by the API server's rules for a webhook's URL, and return it as it is."""
    try:
        url = urlsplit(text)
        is_https = url.scheme == "https" and url.hostname and url.port != 0
    except ValueError:
        is_https = False
    if not is_https or "@" in url.netloc or url.query or url.fragment:
        raise CrdhookError("the API server needs https://HOST[:PORT][/PREFIX], with no user, query or fragment")
    route = url.path.rstrip("/").rpartition("/")[2]
    if route in ("convert", *ROUTES.values()):
        raise CrdhookError(f"give the server's address without /{route}; the routes are added to it")
    return text


@click.command("register")
@click.option("--url", required=True, callback=parsed(_base_url), help="The server, as the API server reaches it.")
@click.option(
    "--ca-file",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The CA that signed the server's certificate, such as certs/ca.crt.",
)
@app_option
@cluster_options
@policy_options
def register_command(
    url: str, ca_file: Path, app_location: str, kubeconfig: str | None, context: str | None, policy: Policy
) -> None:
    """Point a cluster at a running server.

    Creates each missing CRD; of an existing one it changes only spec.conversion. Creates or updates the webhook
    configurations. Safe to repeat. Returns once every CRD is Established.
    """
    bundle = pem(*read_certificates(ca_file.read_bytes()))  # certificates only: the file may hold a key as well
    if not bundle:
        raise CrdhookError(f"{ca_file} holds no PEM certificate; pass the server's ca.crt")
    kinds = load_app(app_location).kinds
    client = ApiClient(kubeconfig, context)
    announce_cluster(client)
    for name, outcome in register(client, kinds, Address(url, bundle), policy):
        click.echo(f"{name} {outcome}")
    if any(not kind.crd.is_custom for kind in kinds) and not policy.namespace_selector:
        click.echo(
            f"note: built-in kinds leave out the namespace {own_namespace(url)} as the server's own; if it runs in "
            "another, exclude that with --namespace-selector, or its pods may be unable to start",
            err=True,
        )


# `crdhook wait`: wait until the cluster has the release that was applied.

_POLL_SECONDS = 0.5


@click.command("wait")
@click.argument("name", default="crdhook")
@click.option("-n", "--namespace", default=OWN_NAMESPACE, show_default=True, help="The namespace of the install.")
@click.option(
    "--timeout",
    default="30m",
    show_default=True,
    metavar="TIME",
    callback=parsed(duration),
    help="When to give up. With 0, look once.",
)
@output_option
@cluster_options
def wait_command(
    name: str, namespace: str, timeout: timedelta, output: str, kubeconfig: str | None, context: str | None
) -> None:
    """Wait until the cluster has the release that was applied.

    NAME is the install's Service, by default crdhook. Exits with 0 once every pod is of the release, the CRDs have its
    versions, and the objects are stored as it says. Exits with 1, and says why, if that takes a person or too long.
    Needs no app, and changes nothing.
    """
    api, service = ApiClient(kubeconfig, context).paced(), Service(namespace, name)
    deadline = time.monotonic() + timeout.total_seconds()
    shown: list[str] = []
    while True:
        report = release_status(api, service)
        pending = [f"{each.subject}: {each.message}" for each in report.findings if each.check == "pending"]
        if not pending or not report.ok:
            finish([report], output)
        if time.monotonic() >= deadline:
            report.add("error", "timeout", name, f"the release has not been reached within {timeout}")
            finish([report], output)
        for line in pending:
            if line not in shown:
                click.echo(printable(line), err=True)
        shown = pending
        time.sleep(_POLL_SECONDS)


# `crdhook migrate`: rewrite every object in the storage version.

_CRD_NAME = re.compile(r"[-a-z0-9]+(\.[-a-z0-9]+)+")


@click.command("migrate")
@click.argument("kind")
@migration_options
@output_option
@app_option
def migrate_command(kind: str, migration_of: Callable[[str], Migration], output: str, app_location: str) -> None:
    """Rewrite every object in the storage version, then trim the CRD's storedVersions.

    KIND is a kind, a plural or a CRD's name; a CRD's name needs no app. Covers all namespaces. If any object fails,
    storedVersions stays as it is. Also moves each legacy annotation with write=False into the stash. Safe to interrupt
    and to run again.
    """
    if _CRD_NAME.fullmatch(kind):
        migration = migration_of(kind)
    else:
        [found] = converted_kinds(load_app(app_location), (kind,))
        migration = migration_of(found.crd.name)
        migration.require_moved([legacy.key for legacy in found.require_converter().legacy if not legacy.write])
    report = Report(migration.live.name)
    migration.run(report)
    finish([report], output)


# `crdhook retire`: prepare a version for removal from its CRD.


@click.command("retire")
@click.argument("kind")
@click.argument("version")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--drop-data", is_flag=True, help="Also drop stashed values that only VERSION can express.")
@migration_options
@output_option
@app_option
def retire_command(
    kind: str,
    version: str,
    yes: bool,
    drop_data: bool,
    migration_of: Callable[[str], Migration],
    output: str,
    app_location: str,
) -> None:
    """Do all that is needed before VERSION can leave the CRD.

    Migrates, moves the version's managedFields to the storage version, and drops its stash entries, in all
    namespaces. Exits with 0 only when the version can be removed. Safe to interrupt and to run again.
    """
    [found] = converted_kinds(load_app(app_location), (kind,))
    version = version.removeprefix(f"{found.crd.group}/")
    migration = migration_of(found.crd.name)
    retirement = Retirement(migration, found, version, drop_data=drop_data)
    report = retirement.survey()
    if not report.ok:
        finish([report], output)
    if not migration.dry_run:
        click.echo(table(report), err=True)
        if not yes and not _agreed(migration.api.target):
            raise CrdhookError("nothing was changed; answer y, or pass --yes")
    planned = len(report.findings)
    retirement.carry_out(report)
    plan_is_on_screen = not migration.dry_run and sys.stdout.isatty() and sys.stderr.isatty()
    if output == "table" and plan_is_on_screen:
        later = Findings(islice(report.findings, planned, None))
        report = Report(report.resource, report.summary, later)
    finish([report], output)


def _agreed(target: Destination) -> bool:
    """Ask on stderr whether to go ahead. click's own prompt writes to stdout, which is for the result."""
    click.echo(f"This changes {target}. Go ahead? [y/N] ", err=True, nl=False)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


# `crdhook doctor`: check the path from each CRD to the webhook.


@click.command("doctor")
@kinds_argument
@click.option(
    "--service",
    metavar="NAMESPACE/NAME",
    callback=parsed(Service.parse),
    help="The server's Service, where none of the app's webhook configurations names it.",
)
@output_option
@app_option
@cluster_options
def doctor_command(
    kinds: tuple[str, ...],
    service: Service | None,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Check the path from each CRD to the webhook, and give a fix for each fault.

    Looks at the wiring, the Service, the certificates, the admission rules, storedVersions and managedFields. Lists
    the objects in each served version, and makes one dry-run write. Unless a KIND is named, it also finds what calls
    the server for kinds that the app lacks, and says how far the release has come. Changes nothing.
    """
    api = ApiClient(kubeconfig, context)
    app = load_app(app_location)
    reports = [diagnose(api, kind) for kind in dict.fromkeys(map(app.named, kinds)) or app.kinds]
    if not kinds and (leftovers := find_stale(api, app, service)).findings:
        reports.append(leftovers)
    if not kinds and (release := check_release(api, app, service)):
        reports.append(release)
    finish(reports, output)


# `crdhook unregister`: detach the CRDs from the webhook.


@click.command("unregister")
@kinds_argument
@dry_run_option
@click.option(
    "--check",
    "service",
    metavar="NAMESPACE/NAME",
    callback=parsed(Service.parse),
    help="Change nothing, and fail if a CRD still has this Service convert it. Helm runs this before it uninstalls.",
)
@output_option
@app_option
@cluster_options
def unregister_command(
    kinds: tuple[str, ...],
    dry_run: bool,
    service: Service | None,
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Detach the CRDs from the webhook, so that the server can be uninstalled.

    The CRDs and their objects stay. Changes nothing while any of them needs the webhook to keep its data. Safe to
    interrupt and to run again.
    """
    detaching = chosen_kinds(app_location, kinds)
    api = ApiClient(kubeconfig, context).paced()
    announce_cluster(api)
    if service:
        finish([dependence(api, kind, service) for kind in detaching], output)
        return
    reports = {kind: obstacles(api, kind) for kind in detaching}
    if all(report.ok for report in reports.values()):
        for kind, report in reports.items():
            detach(api, kind, report, dry_run=dry_run)
    for report in reports.values():
        report.summary = report.summary or "Nothing was changed, because of another kind. Name this one to detach it."
    finish(list(reports.values()), output)

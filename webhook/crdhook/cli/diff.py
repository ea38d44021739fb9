"""`crdhook diff`: the breaking changes between the CRDs in use and the app's."""

import click

from crdhook.app import load_app
from crdhook.cli import old_crds
from crdhook.cli.options import app_option, cluster_options, converted_kinds
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.errors import CrdhookError
from crdhook.lifecycle.report import Findings, Report
from crdhook.schema.crd_changes import crd_changes
from crdhook.schema.definition import Definition
from crdhook.text import counted


@click.command("diff")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@output_option
@app_option
@cluster_options
def command(
    paths: tuple[str, ...], output: str, app_location: str, kubeconfig: str | None, context: str | None
) -> None:
    """Find what the app would break if it replaced the CRDs in PATH, or else those in the cluster.

    PATH is a file, a folder, or - for stdin; with it, no cluster is needed. Exits with 1 on a breaking change.
    """
    if paths and (kubeconfig or context):
        raise click.UsageError("compare with files or with a cluster, not both: leave out PATH or the cluster's flags")
    ours = [kind.definition for kind in converted_kinds(load_app(app_location))]
    found = list(old_crds.in_files(paths) if paths else old_crds.in_cluster(ApiClient(kubeconfig, context), ours))
    replaced = [old_crds.replaced_by(new, found, ours) for new in ours]
    if paths and ours:
        if not any(replaced):
            names = ", ".join(old.name for old in found) or "none"
            raise CrdhookError(f"no CRD of this app is in {', '.join(paths)}; the CRDs there are: {names}")
        for old in old_crds.not_named_in(ours, found):
            if old not in replaced:
                click.echo(f"note: skipped {old.name!r}, which is not in this app", err=True)
    finish([_report(old, new) for old, new in zip(replaced, ours, strict=True)], output)


def _report(old: Definition | None, new: Definition) -> Report:
    if old is None:
        return Report(new.name, "This CRD is new, so nothing breaks.")
    report = Report(new.name, "No breaking changes.", Findings(crd_changes(old, new)))
    breaking = report.count("error")
    report.counts["breaking"] = breaking
    if breaking:
        report.summary = f"{counted(breaking, 'breaking change')}."
    return report

"""`crdhook diff`"""

from collections.abc import Iterable, Iterator

import click

from crdhook.app import load_app
from crdhook.cli.options import app_option, cluster_options
from crdhook.cli.reports import finish, output_option
from crdhook.cluster.client import ApiClient
from crdhook.errors import CrdhookError
from crdhook.files.documents import read_documents
from crdhook.files.sources import FileError, find_files, read_source
from crdhook.install.names import CRDS
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import member
from crdhook.lifecycle.api import METADATA_LIST
from crdhook.lifecycle.report import Findings, Report
from crdhook.schema.crd_changes import crd_changes
from crdhook.schema.definition import Definition
from crdhook.schema.openapi import crd_faults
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
    ours = [kind.definition for kind in load_app(app_location).kinds]
    theirs = list(_in_files(paths) if paths else _in_cluster(ApiClient(kubeconfig, context), ours))
    others = [old for old in theirs if old.name not in {new.name for new in ours}]
    pairs = [
        (next((old for old in theirs if old.name == new.name), None) or _renamed(new, others), new) for new in ours
    ]
    if paths and not any(old for old, _ in pairs):
        found = ", ".join(old.name for old in theirs) or "none"
        raise CrdhookError(f"no CRD of this app is in {', '.join(paths)}; the CRDs there are: {found}")
    for old in others if paths else ():
        if not any(old is paired for paired, _ in pairs):
            click.echo(f"note: skipped {old.name!r}, which is not in this app", err=True)
    finish([_report(old, new) for old, new in pairs], output)


def _renamed(new: Definition, others: list[Definition]) -> Definition | None:
    """A CRD that shares two of its three names, likeliest first."""
    shared = {old: (old.group == new.group) + (old.kind == new.kind) + (old.plural == new.plural) for old in others}
    return next((old for old in sorted(others, key=lambda old: old.group != new.group) if shared[old] == 2), None)


def _report(old: Definition | None, new: Definition) -> Report:
    if old is None:
        return Report(new.name, "This CRD is new, so nothing breaks.")
    report = Report(new.name, findings=Findings(crd_changes(old, new)))
    report.counts["breaking"] = breaking = report.count("error")
    report.summary = f"{counted(breaking, 'breaking change')}." if breaking else "No breaking changes."
    return report


def _in_files(paths: Iterable[str]) -> Iterator[Definition]:
    for name, _ in find_files(paths):
        for document in read_documents(source := read_source(name)):
            for at, obj in document.objects():
                if member(obj, "kind") == "CustomResourceDefinition":
                    for fault in crd_faults(obj):
                        line = document.locate(at + fault.path)[0]
                        raise FileError(source.name, line, f"{show(fault.path)}: {fault.message}")
                    yield Definition(obj)


def _in_cluster(client: ApiClient, ours: list[Definition]) -> Iterator[Definition]:
    found = [client.find(f"{CRDS}/{new.name}") for new in ours]
    yield from (Definition(crd) for crd in found if crd)
    # One that is missing may be there under another plural.
    if groups := {new.group for new, crd in zip(ours, found, strict=True) if crd is None}:
        for listed in client.request("GET", CRDS, headers={"Accept": METADATA_LIST})["items"] or ():
            name = listed["metadata"]["name"]
            if name.partition(".")[2] in groups and (crd := client.find(f"{CRDS}/{name}")):
                yield Definition(crd)

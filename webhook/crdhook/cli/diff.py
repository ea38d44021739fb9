"""`crdhook diff`: the breaking changes between the CRDs or the app in use, and this app."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from crdhook.app import Kind
from crdhook.app.loading import App, load_app
from crdhook.cli.inputs import read_samples
from crdhook.cli.options import accept_option, app_option, cluster_options, converted_kinds, leave_out_accepted
from crdhook.cli.reports import finish, output_option
from crdhook.errors import CrdhookError
from crdhook.files.crd import CrdNames, FileObject, crds_among, named_files, objects_in, well_formed
from crdhook.install.names import CRDS
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.report import Findings, Report
from crdhook.problems import counted, printable
from crdhook.schema.changes import crd_changes
from crdhook.schema.crd import Crd, with_schemas

if TYPE_CHECKING:
    from crdhook.cli.old_app import OldKind

# The CRDs that `crdhook diff` compares the app with: finding them, and pairing them with the app's.


class OldCrd(NamedTuple):
    """Only its names are read until it proves to be one of the app's, so another's may be of any age or shape."""

    names: CrdNames
    read: Callable[[], Crd]


def old_crd(crd: Object) -> OldCrd:
    return OldCrd(CrdNames.of(crd), partial(Crd, crd))


def in_files(objects: Iterable[FileObject]) -> list[OldCrd]:
    """The CRDs among these. Reading a malformed one is an error with its file and line."""
    return [OldCrd(CrdNames.of(crd.value), partial(_from_file, crd)) for crd in crds_among(objects)]


def _from_file(crd: FileObject) -> Crd:
    return Crd(well_formed(crd._replace(value=with_schemas(crd.value))))


def in_cluster(kubeconfig: str | None, context: str | None, ours: list[Crd]) -> Iterator[OldCrd]:
    """The live CRDs with our names. If one is missing, all of its group too, since its plural may have changed."""
    from crdhook.cluster.client import METADATA_LIST, ApiClient  # slow to load, and files need none

    client, groups_to_search = ApiClient(kubeconfig, context), set()
    for new in ours:
        if crd := client.find(f"{CRDS}/{new.name}"):
            yield old_crd(crd)
        else:
            groups_to_search.add(new.group)
    if not groups_to_search:
        return
    for listed in client.request("GET", CRDS, headers={"Accept": METADATA_LIST})["items"] or ():
        name = listed["metadata"]["name"]
        _, _, group = name.partition(".")
        if group not in groups_to_search:
            continue
        if crd := client.find(f"{CRDS}/{name}"):
            yield old_crd(crd)


def replaced_by(new: Crd, found: list[OldCrd], ours: list[Crd]) -> OldCrd | None:
    """The CRD that `new` would replace: the one with its name, or else one that seems to have been renamed.

    A renamed CRD differs in just one of its group, kind and plural. One in the same group is the likelier.
    """
    for old in found:
        if old.names.name == new.name:
            return old
    for old in sorted(not_named_in(ours, found), key=lambda old: old.names.group != new.group):
        group, kind, plural = old.names
        differences = [group != new.group, kind != new.kind, plural != new.plural]
        if differences.count(True) == 1:
            return old
    return None


def not_named_in(ours: list[Crd], found: list[OldCrd]) -> list[OldCrd]:
    """Those of the CRDs found whose names the app does not have."""
    names = {new.name for new in ours}
    return [old for old in found if old.names.name not in names]


# The command.

_NO_BREAKS = "No breaking changes."


@click.command("diff")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--old-app",
    "old_location",
    metavar="APP",
    help="Compare with this earlier app: its checks and mutators, and how it converts generated objects and PATH.",
)
@accept_option
@output_option
@app_option
@cluster_options
def diff_command(
    paths: tuple[str, ...],
    old_location: str | None,
    accepted: tuple[str, ...],
    output: str,
    app_location: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Find what the app would break if it replaced the CRDs in PATH, an earlier app, or else the CRDs in the cluster.

    PATH is a file, a folder, or - for stdin; with it, no cluster is needed. Exits with 1 on a breaking change.
    """
    if (paths or old_location is not None) and (kubeconfig or context):
        raise click.UsageError(
            "compare with files or with a cluster, not both: leave out PATH and --old-app, or the cluster's flags"
        )
    if old_location is not None:
        from crdhook.cli.old_app import old_kinds  # keeps the generators out of a plain diff

        with old_kinds(old_location, app_location) as earlier:
            app = load_app(app_location)
            reports = _against_old_app(earlier, app, read_samples(app, Path(app_location)), paths)
    else:
        app = load_app(app_location)
        reports = _against_crds(app, paths, kubeconfig, context)
    for report in reports:
        kind = app.by_name.get(report.resource)
        leave_out_accepted(report, {*accepted, *(kind.accepted if kind else ())})
        _summarise(report)
    if output == "table" and not all(report.ok for report in reports):
        click.echo("note: accept a change that is meant with --accept 'CHECK:SUBJECT'", err=True)
    finish(reports, output)


def _against_crds(app: App, paths: tuple[str, ...], kubeconfig: str | None, context: str | None) -> list[Report]:
    ours = [kind.crd for kind in converted_kinds(app)]
    if not paths:
        found = list(in_cluster(kubeconfig, context, ours))
        return [_report(replaced_by(new, found, ours), new) for new in ours]
    found = in_files(objects_in(paths))
    replaced = [replaced_by(new, found, ours) for new in ours]
    if ours and not any(replaced):
        names = ", ".join(old.names.name for old in found) or "none"
        raise CrdhookError(printable(f"no CRD of this app is in {named_files(paths)}; the CRDs there are: {names}"))
    _note_skipped([old for old in not_named_in(ours, found) if old not in replaced])
    return [_report(old, new) for old, new in zip(replaced, ours, strict=True)]


def _against_old_app(
    earlier: "list[OldKind]", app: App, samples: dict[Kind, list[Object]], paths: tuple[str, ...]
) -> list[Report]:
    """A CRD in the files stands in for the old app's own, since an export also says which versions are stored."""
    from crdhook.check.releases import Comparison, lost_hooks, release_of

    ours = [kind.crd for kind in converted_kinds(app)]
    declared = [old_crd(old.crd.manifest) for old in earlier if old.release]
    given = list(objects_in(paths))
    from_files = in_files(given)
    unrelated = not_named_in(ours, from_files)
    _note_skipped(unrelated)
    from_files = [old for old in from_files if old not in unrelated]
    pairs = [(old, app.find(old.crd.group, old.crd.kind)) for old in earlier]
    objects = {
        new: list(_objects_of(old.crd, new.crd, given)) for old, new in pairs if old.release and new and new.converter
    }
    if paths and not from_files and not any(objects.values()):
        raise CrdhookError(printable(f"no object or CRD that both apps have is in {named_files(paths)}"))

    replaced = [replaced_by(new, from_files + declared, ours) for new in ours]
    reports = {new.name: _report(old, new) for old, new in zip(replaced, ours, strict=True)}
    reports |= {old.names.name: _removal(old) for old in not_named_in(ours, declared) if old not in replaced}
    for old, new in pairs:
        name = (new or old).crd.name
        if old.release and new and new.converter:
            comparison = Comparison(old.release, release_of(new.converter))
            comparison.run([*samples.get(new, []), *objects[new], *old.samples])
            reports[name].findings += comparison.findings()
            reports[name].counts["objects"] = comparison.objects
        # A CRD that has left the app is a finding by itself.
        if (new or not old.release) and (lost := list(lost_hooks(old.hooks, new))):
            reports.setdefault(name, Report(name, _NO_BREAKS)).findings += lost
    return list(reports.values())


def _objects_of(old: Crd, new: Crd, given: list[FileObject]) -> Iterator[Object]:
    """Those that are of the kind, in a version that both apps have."""
    for found in given:
        group, _, version = str(member(found.value, "apiVersion")).rpartition("/")
        if (group, member(found.value, "kind")) != (new.group, new.kind):
            continue
        if version in old.versions and version in new.versions:
            yield found.value
        else:
            skipped = found.error(("apiVersion",), f"{version!r} is not in both apps, so the object is skipped")
            click.echo(f"note: {skipped}", err=True)


def _note_skipped(skipped: list[OldCrd]) -> None:
    for old in skipped:
        click.echo(f"note: skipped {old.names.name!r}, which is not in this app", err=True)


def _report(old: OldCrd | None, new: Crd) -> Report:
    if old is None:
        return Report(new.name, "This CRD is new, so nothing breaks.")
    return Report(new.name, _NO_BREAKS, Findings(crd_changes(old.read(), new)))


def _removal(old: OldCrd) -> Report:
    report = Report(old.names.name, _NO_BREAKS)
    message = "is converted by the old app and not by this one, so calls for it would fail"
    fix = f"keep it, or first run `crdhook unregister {old.names.name}` with the old app"
    report.add("error", "kind-removed", old.names.kind, message, fix)
    return report


def _summarise(report: Report) -> None:
    breaking = report.count("error")
    report.counts["breaking"] = breaking
    if breaking:
        report.summary = f"{counted(breaking, 'breaking change')}."
    if accepted := report.counts["accepted"]:
        report.summary += f" {accepted} accepted."
    if objects := report.counts["objects"]:
        report.summary += f" Both apps converted {counted(objects, 'object')}."

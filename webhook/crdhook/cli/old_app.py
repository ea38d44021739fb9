"""For `crdhook diff --old-app`: the kinds that two apps share, and the objects to convert with both."""

from collections import defaultdict
from pathlib import Path

import click

from crdhook.app.kind import Kind
from crdhook.check.lost_hooks import lost_hooks
from crdhook.check.releases import Comparison, Release
from crdhook.cli.samples import read_samples, samples_folder
from crdhook.cli.two_apps import load_both
from crdhook.files.crd import FileObject
from crdhook.jsontree.values import Object, member
from crdhook.lifecycle.report import Report
from crdhook.problems import Finding


class OldApp:
    """Loads both apps, with the samples of each."""

    def __init__(self, old_location: str, new_location: str) -> None:
        self.old, self.new = load_both(old_location, new_location)
        self._shared: dict[str, tuple[Kind, Kind]] = {}
        """The old and the new kind, by the name of the new one's CRD."""
        for new in self.new.app.converted:
            old = self.old.app.find(new.crd.group, new.crd.kind)
            if old and old.converter:
                self._shared[new.crd.name] = old, new
        self._objects: dict[Kind, list[Object]] = defaultdict(list)
        self._objects |= read_samples(self.new.app, Path(new_location))
        if samples_folder(Path(old_location)).resolve() != samples_folder(Path(new_location)).resolve():
            self._objects |= read_samples(self.old.app, Path(old_location))

    def take_objects(self, given: list[FileObject]) -> int:
        """Keep those that both apps can convert. Returns how many that is."""
        taken = 0
        for found in given:
            group, _, version = str(member(found.value, "apiVersion")).rpartition("/")
            new = self.new.app.find(group, str(member(found.value, "kind")))
            if new is None or new.crd.name not in self._shared:
                continue
            if all(version in kind.crd.versions for kind in self._shared[new.crd.name]):
                self._objects[new].append(found.value)
                taken += 1
            else:
                skipped = found.error(("apiVersion",), f"{version!r} is not in both apps, so the object is skipped")
                click.echo(f"note: {skipped}", err=True)
        return taken

    def lost_hooks(self) -> dict[str, list[Finding]]:
        """By the name of each kind that has lost any. A CRD that has left the app is a finding by itself."""
        found = {}
        for old in self.old.app.kinds:
            new = self.new.app.find(old.crd.group, old.crd.kind)
            if (new or not old.converter) and (findings := list(lost_hooks(old, new))):
                found[(new or old).crd.name] = findings
        return found

    def compare_conversions(self, report: Report) -> None:
        """Add each field that reads differently to the report of a kind, if both apps have that."""
        if report.resource not in self._shared:
            return
        old, new = self._shared[report.resource]
        comparison = Comparison(
            Release(old.require_converter(), self.old.imports), Release(new.require_converter(), self.new.imports)
        )
        for obj in self._objects[new] + self._objects[old]:
            comparison.try_given(obj)
        comparison.try_generated()
        report.findings += comparison.findings()
        report.counts["objects"] = comparison.objects

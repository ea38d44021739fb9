"""Convert the app's objects in a document, and leave the rest of it as it is."""

from dataclasses import dataclass
from typing import Any

from crdhook.app.loading import App
from crdhook.cli.converting.advice import advice
from crdhook.cli.inputs import Inputs, Manifest
from crdhook.conversion.events import Event
from crdhook.errors import ConversionError, CrdhookError
from crdhook.files.documents import Document
from crdhook.jsontree.edit import in_order
from crdhook.jsontree.paths import Path, get
from crdhook.jsontree.values import Object, clone, same
from crdhook.text import printable


@dataclass(frozen=True)
class ConvertedDocument:
    """A document, and what it holds after conversion."""

    document: Document
    objects: list[Any]
    """One for each of its manifests, whether that was converted or not."""
    value: Any
    """The whole: the one object, or the List with its items replaced."""


class DocumentConverter:
    """Converts to `target`, which is `v1` or `GROUP/v1`. Errors are reported to `inputs`, and warnings printed."""

    def __init__(self, app: App, inputs: Inputs, target: str, *, stash: bool) -> None:
        self._inputs = inputs
        self._stash = stash
        group, _, self._version = target.rpartition("/")
        self._kinds = [kind for kind in app.converted if group in ("", kind.crd.group)]
        if not self._kinds:
            for kind in app.kinds:
                if group in ("", kind.crd.group):
                    raise CrdhookError(f"{kind.why_no_converter}, so this app cannot convert it")
        if not any(self._version in kind.crd.versions for kind in self._kinds):
            raise CrdhookError(printable(f"--to {target}: no kind has this version; the app has {app.summary()}"))
        self.changed = 0
        """How many objects conversion has changed so far."""

    def convert(self, document: Document, manifests: list[Manifest]) -> ConvertedDocument:
        """Convert one document, as `Inputs.documents` gives it."""
        objects = [self._convert_object(manifest) for manifest in manifests]
        value = clone(document.root.value)
        for manifest, obj in zip(manifests, objects, strict=True):
            if obj is manifest.value:
                continue
            if manifest.at:
                _replace_item(value, manifest.at, obj)
            else:
                value = obj
        return ConvertedDocument(document, objects, value)

    def _convert_object(self, manifest: Manifest) -> Any:
        """The object in the target version, or `manifest.value` itself if it stays as it is."""
        kind, obj = manifest.kind, manifest.value
        if kind and not kind.converter and len(kind.crd.versions) > 1:
            manifest.warn(("apiVersion",), f"is left as it is, since {kind.why_no_converter}")
        if kind is None or kind not in self._kinds:
            return obj
        if self._version not in kind.crd.versions:
            manifest.warn(("apiVersion",), f"is left as it is, since this kind has no version {self._version}")
            return obj
        events: list[Event] = []
        try:
            converted = kind.require_converter().convert(obj, self._version, events, storable=self._stash)
        except ConversionError as error:
            self._inputs.error(manifest, (), str(error))
            return obj
        for path, message in advice(kind.require_converter(), obj, converted, events, stash=self._stash):
            manifest.warn(path, message)
        if not self._stash:
            converted = kind.require_converter().stash.put(converted, "")
        if same(converted, obj):
            return obj
        self.changed += 1
        return in_order(obj, converted)


def _replace_item(value: Any, at: Path, obj: Object) -> None:
    """Put the object at a path such as `items[2]`. A list of its own kind, such as a LampList, takes its version."""
    get(value, at[:-1])[at[-1]] = obj
    listing = get(value, at[:-2])
    if listing["kind"] == f"{obj['kind']}List":
        listing["apiVersion"] = obj["apiVersion"]

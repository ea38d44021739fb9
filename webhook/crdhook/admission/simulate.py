"""A write as the API server and the webhooks would handle it: prune, default, mutate, schema, CEL, checks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import chain

from crdhook.admission.pipeline import Admission
from crdhook.admission.request import AdmissionRequest, AdmissionResponse
from crdhook.cel.rules import rule_tree
from crdhook.cel.validator import SkippedRule, blocks_rules, evaluate_rules
from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import Path, get, show
from crdhook.jsontree.values import MISSING, Object, encode, member
from crdhook.problems import Cause
from crdhook.schema.crd import Crd, VersionInfo
from crdhook.schema.objectmeta import METADATA, unknown_metadata, validate_metadata
from crdhook.schema.validation import prune, shown, validate

MAX_BODY = 3 << 20
"""The API server's limit on a request."""

_MAX_REPLICAS = 2**31 - 1
_NAMES = (("metadata", "name"), ("metadata", "generateName"))
_SERVER_SET = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation")


@dataclass
class SimulatedWrite:
    object: Object
    """As it would be stored, in the version that it was written in."""
    errors: list[Cause] = field(default_factory=list)
    warnings: list[Cause] = field(default_factory=list)
    skipped_rules: list[SkippedRule] = field(default_factory=list)
    """The CEL rules that apply to the object, and could not be evaluated."""
    rules_blocked: bool = False
    """Whether the API server would not get as far as the CEL rules, because of the other errors."""


def submit(admission: Admission, obj: Object, old: Object | None = None) -> SimulatedWrite:
    """Create `obj`, or replace `old` with it, under strict field validation. `old` may be in any version.

    Unlike the API server, this goes on after an unknown field, so that one run shows the schema's faults as well.
    """
    crd = admission.crd
    version, namespaced = crd.version_of(obj), crd.namespaced
    schema = version.schema
    pruned, unknown = prune(schema, obj)
    unknown += unknown_metadata(schema, pruned)
    outcome = SimulatedWrite(_decoded(version, pruned, namespaced))
    outcome.warnings += _deprecation(crd, version)
    if unreached := admission.labels_outside(version.name):
        reason = f"only a cluster can convert from {version.name} for them"
        outcome.warnings.append(Cause(("apiVersion",), f"{', '.join(unreached)} did not run: {reason}"))
    outcome.errors += _request_faults(crd, version, obj)
    if old is not None:
        old = admission.views(_as_stored(admission, old)).json(version.name)
        outcome.object = _with_server_set_metadata(outcome.object, old)

    request = AdmissionRequest(outcome.object, old, "CREATE" if old is None else "UPDATE", dry_run=True)
    if _metadata_decodes(outcome.object):
        mutated = admission.mutate(request)
        _record(outcome, mutated)
        if mutated.object is not None:
            outcome.object = schema.defaulted(prune(schema, mutated.object)[0])
    if version.has_status:
        outcome.object = _with_stored_status(outcome.object, old)

    faults = _schema_faults(version, outcome.object, old, namespaced)
    if not crd.is_custom:  # each built-in kind has a rule of its own, and some allow `system:a`
        faults = [fault for fault in faults if fault.path not in _NAMES or fault.reason == "FieldValueRequired"]
    for path in _outside_mistyped_fields(unknown, faults):
        outcome.errors.append(_unknown_field(crd, admission.converter, version, path))
    outcome.errors += [_with_origin(fault, request.object, outcome.object) for fault in faults]
    apply_cel_rules(version, outcome, old, faults)
    if not outcome.errors:
        _record(outcome, admission.validate(replace(request, object=outcome.object)))
    return outcome


def apply_cel_rules(version: VersionInfo, outcome: SimulatedWrite, old: Object | None, faults: list[Cause]) -> None:
    """Add what the version's CEL rules say. `faults` are those that the rest of its schema found."""
    if not rule_tree(version.schema):
        return
    outcome.rules_blocked = blocks_rules(faults)
    if not outcome.rules_blocked:
        results = evaluate_rules(version.schema, outcome.object, old and version.schema.defaulted(old))
        outcome.errors += results.errors
        outcome.warnings += results.ratcheted
        outcome.skipped_rules = results.skipped


def _request_faults(crd: Crd, version: VersionInfo, obj: Object) -> Iterator[Cause]:
    """What the API server refuses before it looks into the object."""
    if not version.served:
        served = ", ".join(crd.served)
        yield Cause(("apiVersion",), f"{version.name} is not served; convert to one of {served}")
    size = len(encode(obj))
    if size > MAX_BODY:
        yield Cause((), f"is {size} bytes as JSON, and the API server takes {MAX_BODY}")


def _as_stored(admission: Admission, old: Object) -> Object:
    """The old object as a cluster would hold it. A manifest, which has no uid, goes through the mutators first."""
    version = admission.crd.version_of(old)
    stored = _decoded(version, prune(version.schema, old)[0], admission.crd.namespaced)
    if member(stored, "metadata", "uid") or not _metadata_decodes(stored):
        return stored
    return admission.mutate(AdmissionRequest(stored)).object or stored


def _metadata_decodes(obj: Object) -> bool:
    """If not, the API server calls no webhook."""
    return not validate(METADATA, obj["metadata"])


def _with_server_set_metadata(obj: Object, old: Object) -> Object:
    if type(obj["metadata"]) is not dict:
        return obj
    metadata = obj["metadata"].copy()
    for key in _SERVER_SET:
        value = member(old, "metadata", key)
        if value is not None:
            metadata[key] = value
    return obj | {"metadata": metadata}


def _with_stored_status(obj: Object, old: Object | None) -> Object:
    """Where status is a subresource, a write to the object itself cannot change it."""
    if old and "status" in old:
        return obj | {"status": old["status"]}
    return {key: value for key, value in obj.items() if key != "status"}


def _schema_faults(version: VersionInfo, obj: Object, old: Object | None, namespaced: bool) -> list[Cause]:
    """What the API server's own validation finds, each fault once."""
    faults = validate(version.schema, obj, MISSING if old is None else old)
    faults += validate_metadata(version.schema, obj, namespaced=namespaced)
    if all(fault.path != version.replicas for fault in faults):
        faults += _replicas_faults(version, obj)
    return list(dict.fromkeys(faults))


def _outside_mistyped_fields(unknown: list[Path], faults: list[Cause]) -> Iterator[Path]:
    """Where an object stands for a string, the fault is its type, and not each of its fields."""
    mistyped = {fault.path for fault in faults if fault.reason == "FieldValueTypeInvalid"}
    for path in unknown:
        if not any(path[:end] in mistyped for end in range(len(path))):
            yield path


def _decoded(version: VersionInfo, obj: Object, namespaced: bool) -> Object:
    """Defaulted, in the namespace that kubectl would choose."""
    metadata = prune(METADATA, {} if obj.get("metadata") is None else obj["metadata"])[0]
    if type(metadata) is dict:
        if not namespaced:
            metadata.pop("namespace", None)
        elif metadata.get("namespace", "") == "":
            metadata["namespace"] = "default"
    decoded: Object = version.schema.defaulted(obj | {"metadata": metadata})
    return decoded


def _deprecation(crd: Crd, version: VersionInfo) -> Iterator[Cause]:
    for entry in crd.manifest["spec"]["versions"]:
        if entry["name"] == version.name and entry.get("deprecated"):
            standard = f"{version.api_version} {crd.kind} is deprecated"
            yield Cause(("apiVersion",), entry.get("deprecationWarning") or standard)


def _replicas_faults(version: VersionInfo, obj: Object) -> Iterator[Cause]:
    if not version.replicas:
        return
    replicas = get(obj, version.replicas)
    if replicas is MISSING:
        return
    if type(replicas) is not int or not 0 <= replicas <= _MAX_REPLICAS:
        yield Cause(version.replicas, f"must be from 0 to {_MAX_REPLICAS}, as the scale subresource uses it")


def _with_origin(fault: Cause, written: Object, final: Object) -> Cause:
    """Say so where the bad value is a mutator's, since the user will not find it in the file."""
    changed = get(written, fault.path) != get(final, fault.path)
    return replace(fault, message=f"{fault.message}, after the mutators ran") if changed else fault


def _record(outcome: SimulatedWrite, response: AdmissionResponse) -> None:
    for cause in response.causes:
        if cause.version:  # the object has no such field to point at
            cause = replace(cause, path=(), version="", message=str(cause))
        (outcome.warnings if cause.warning else outcome.errors).append(cause)


def _unknown_field(crd: Crd, converter: Converter | None, version: VersionInfo, path: Path) -> Cause:
    """Such as "unknown field; did you mean spec.workerReplicas? workerCount is its name in v1alpha1"."""
    siblings = _sibling_names(version, path)
    guesses = chain(
        _in_other_versions(crd, converter, version, path),
        _misspelled(path, siblings),
        _misindented(version, path, siblings),
    )
    best = next(guesses, None)
    return Cause(path, f"unknown field; {best}" if best else "unknown field", "UnknownField")


def _sibling_names(version: VersionInfo, path: Path) -> list[str]:
    """The fields that the path's parent may have. A CRD's schema does not list those of `metadata`."""
    parent = version.schema.at(path[:-1])
    metadata_ends = [index + 1 for index, segment in enumerate(path[:-1]) if segment == "metadata"]
    if metadata_ends and parent and not parent.properties:
        parent = METADATA.at(path[metadata_ends[-1] : -1])
    return list(parent.properties) if parent else []


def _in_other_versions(crd: Crd, converter: Converter | None, version: VersionInfo, path: Path) -> Iterator[str]:
    name = str(path[-1])
    for other in crd.versions.values():
        parent = other.schema.at(path[:-1])
        if other is version or not parent or name not in parent.properties:
            continue
        here = converter.translate(path, other.name, version.name) if converter else None
        if here and here != path and version.schema.at(here):
            yield f"did you mean {shown(show(here))}? {name} is its name in {other.name}"
        else:
            yield f"{other.name} has it, but {version.name} does not"


def _misspelled(path: Path, siblings: list[str]) -> Iterator[str]:
    by_lower_case = {sibling.lower(): sibling for sibling in siblings}
    for close in get_close_matches(str(path[-1]).lower(), by_lower_case, 1):
        yield f"did you mean {shown(by_lower_case[close])}?"


def _misindented(version: VersionInfo, path: Path, siblings: list[str]) -> Iterator[str]:
    """The field belongs one level further in, or any number of levels further out."""
    name = str(path[-1])
    further_in = [(*path[:-1], sibling) for sibling in siblings]
    further_out = [path[:end] for end in reversed(range(len(path) - 1))]
    for place in further_in + further_out:
        parent = METADATA if place == ("metadata",) else version.schema.at(place)
        if parent and name in parent.properties:
            yield f"did you mean {shown(show((*place, name)))}? Check its indentation"

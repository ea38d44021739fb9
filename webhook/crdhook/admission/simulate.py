"""A write as the API server and the webhooks would handle it: prune, default, mutate, schema, checks."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from crdhook.admission.pipeline import Admission
from crdhook.admission.request import Cause, Verdict, Write
from crdhook.conversion.converter import Converter
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import Path, get, parse, show
from crdhook.jsontree.values import MISSING, Object, encode, member
from crdhook.schema.definition import VersionInfo
from crdhook.schema.objectmeta import METADATA, unknown_metadata, validate_metadata
from crdhook.schema.validation import Violation, prune, shown, validate, walk

MAX_BODY = 3 << 20
"""The API server's limit on a request."""

_SERVER_SET = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation")


@dataclass
class SimulatedWrite:
    object: Object
    """As it would be stored, in the version that it was written in."""
    errors: list[Violation] = field(default_factory=list)
    warnings: list[Violation] = field(default_factory=list)
    skipped_rules: int = 0
    """How many CEL rules apply to the object. None of them is evaluated."""


def submit(converter: Converter, admission: Admission, obj: Object, old: Object | None = None) -> SimulatedWrite:
    """Create `obj`, or replace `old` with it, under strict field validation. `old` may be in any version.

    Unlike the API server, this goes on after an unknown field, so that one run shows the schema's faults as well.
    """
    version, namespaced = converter.version_of(obj), converter.definition.namespaced
    schema = version.schema
    pruned, unknown = prune(schema, obj)
    outcome = SimulatedWrite(_decoded(version, pruned, namespaced), warnings=list(_deprecation(converter, version)))
    unknown += unknown_metadata(schema, pruned)
    if not version.served:
        served = ", ".join(converter.definition.served)
        outcome.errors.append(Violation(("apiVersion",), f"{version.name} is not served; convert to one of {served}"))
    if (size := len(encode(obj))) > MAX_BODY:
        outcome.errors.append(Violation((), f"is {size} bytes as JSON, and the API server takes {MAX_BODY}"))
    if old is not None:
        own = converter.version_of(old)
        stored = _decoded(own, prune(own.schema, old)[0], namespaced)
        if not member(stored, "metadata", "uid") and not validate(METADATA, stored["metadata"]):
            stored = admission.mutate(Write(stored)).object or stored  # a manifest: the mutators saw it on its way in
        old = converter.convert(stored, version.name, storable=False)
        kept = {key: value for key in _SERVER_SET if (value := member(old, "metadata", key)) is not None}
        if type(outcome.object["metadata"]) is dict:
            outcome.object = outcome.object | {"metadata": outcome.object["metadata"] | kept}

    write = Write(outcome.object, old, "CREATE" if old is None else "UPDATE", dry_run=True)
    if not validate(METADATA, outcome.object["metadata"]):  # else the request does not even decode
        mutated = admission.mutate(write)
        _record(outcome, mutated)
        if mutated.object is not None:
            outcome.object = schema.defaulted(prune(schema, mutated.object)[0])
    if version.has_status:
        status = (old or {}).get("status", MISSING)
        outcome.object = {key: v for key, v in (outcome.object | {"status": status}).items() if v is not MISSING}

    faults = validate(schema, outcome.object, MISSING if old is None else old)
    faults += validate_metadata(schema, outcome.object, namespaced=namespaced)
    faults += [fault for fault in _replicas(version, outcome.object) if all(fault.path != f.path for f in faults)]
    mistyped = {fault.path for fault in faults if fault.reason == "FieldValueTypeInvalid"}
    for path in unknown:
        if not any(path[:end] in mistyped for end in range(len(path))):
            outcome.errors.append(_unknown(converter, version, path))
    outcome.errors += (_with_origin(fault, write.object, outcome.object) for fault in dict.fromkeys(faults))
    if not outcome.errors:
        _record(outcome, admission.validate(replace(write, object=outcome.object)))
    rules = {node: node.openapi.get("x-kubernetes-validations") or () for _, node, _ in walk(schema, outcome.object)}
    outcome.skipped_rules = sum(map(len, rules.values()))
    return outcome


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


def _deprecation(converter: Converter, version: VersionInfo) -> Iterator[Violation]:
    for entry in converter.definition.crd["spec"]["versions"]:
        if entry["name"] == version.name and entry.get("deprecated"):
            standard = f"{version.api_version} {converter.definition.kind} is deprecated"
            yield Violation(("apiVersion",), entry.get("deprecationWarning") or standard)


def _unknown(converter: Converter, version: VersionInfo, path: Path) -> Violation:
    return Violation(path, "; ".join(["unknown field", *_suggestions(converter, version, path)][:2]), "UnknownField")


def _suggestions(converter: Converter, version: VersionInfo, path: Path) -> Iterator[str]:
    """The best first: another version's field, a slip of the keys, then a slip of indentation."""
    name = str(path[-1])
    for other in converter.definition.versions.values():
        holder = other.schema.at(path[:-1])
        if other is not version and holder and name in holder.properties:
            here = converter.translate(path, other.name, version.name)
            if here and here != path and version.schema.at(here):
                yield f"did you mean {shown(show(here))}? {name} is its name in {other.name}"
            yield f"{other.name} has it, but {version.name} does not"
    depth = max((at + 1 for at, segment in enumerate(path[:-1]) if segment == "metadata"), default=0)
    parent = version.schema.at(path[:-1])
    if depth and parent and not parent.properties:
        parent = METADATA.at(path[depth:-1])
    siblings = parent.properties if parent else {}
    folded = {sibling.lower(): sibling for sibling in siblings}
    for close in get_close_matches(name.lower(), folded, 1):
        yield f"did you mean {shown(folded[close])}?"
    nearby = [(*path[:-1], sibling) for sibling in siblings] + [path[:end] for end in range(len(path) - 2, -1, -1)]
    for place in nearby:
        holder = METADATA if place == ("metadata",) else version.schema.at(place)
        if holder and name in holder.properties:
            yield f"did you mean {shown(show((*place, name)))}? Check its indentation"


def _replicas(version: VersionInfo, obj: Object) -> Iterator[Violation]:
    replicas = get(obj, version.replicas) if version.replicas else MISSING
    if version.replicas and replicas is not MISSING and not (type(replicas) is int and 0 <= replicas < 2**31):
        yield Violation(version.replicas, f"must be from 0 to {2**31 - 1}, as the scale subresource uses it")


def _with_origin(fault: Violation, written: Object, final: Object) -> Violation:
    changed = get(written, fault.path) != get(final, fault.path)
    return replace(fault, message=f"{fault.message}, after the mutators ran") if changed else fault


def _record(outcome: SimulatedWrite, verdict: Verdict) -> None:
    outcome.errors += map(_violation, verdict.denials)
    outcome.warnings += map(_violation, verdict.warnings)


def _violation(finding: Cause) -> Violation:
    try:
        return Violation(parse(finding.field), finding.message)
    except DefinitionError:  # no field, or one that only another version has
        return Violation((), str(finding))

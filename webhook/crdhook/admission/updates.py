"""What an update changes, leaving aside what the API server and the guard do to every write."""

from collections import Counter, abc
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any, get_args, get_origin

from crdhook.admission.guard import Guard
from crdhook.admission.hooks import CURRENT_CALL
from crdhook.admission.request import Views
from crdhook.conversion.stash.annotation import annotated
from crdhook.errors import DefinitionError, Unconvertible
from crdhook.jsontree.paths import ITEMS, Path, Wildcard, before_wildcard, get, parse, show
from crdhook.jsontree.values import MISSING, Object, children, key_of, member, same
from crdhook.problems import Problem
from crdhook.schema.amounts import nanoseconds
from crdhook.schema.crd import VersionInfo
from crdhook.schema.structural import ANY, Schema
from crdhook.transforms import duration_to_seconds, quantity, seconds_to_duration

# Whether two values differ only in spelling, as they do once a typed Go client has read and written an object.

_QUANTITY_SUFFIX = "[KMGTPE]i"
"""In the pattern that both crdhook and controller-gen give a quantity."""
_RESOURCE_REQUIREMENTS = {"limits", "requests", "claims"}


def equivalent(schema: Schema, left: Any, right: Any) -> bool:
    """`1024Mi` is `1Gi` in a quantity, and an empty list or map is an absent one, which is given as None.

    An empty object is not an absent one, since `emptyDir: {}` has a meaning, and nor is `false`, `0` or `""`.
    """
    if same(left, right):
        return True
    if left is None or right is None:
        return _says_nothing(schema, right if left is None else left)
    if type(left) is dict and type(right) is dict:
        keys = left.keys() | right.keys()
        return all(_field_is_equivalent(schema, key, left.get(key), right.get(key)) for key in keys)
    if type(left) is list and type(right) is list:
        items = schema.items or ANY
        return len(left) == len(right) and all(equivalent(items, *pair) for pair in zip(left, right, strict=True))
    try:
        return _is_respelt(schema, left, right)
    except (Unconvertible, TypeError, ValueError):
        return False


def _field_is_equivalent(parent: Schema, key: str, left: Any, right: Any) -> bool:
    if key not in parent.properties and (left is None or right is None):
        return left is right  # an entry of a map counts, whatever it holds
    schema = parent.child(key) or ANY
    if key == "metadata":  # Go holds a template's by value, and so always writes it
        left, right = left or {}, right or {}
    return equivalent(schema, left, right)


def _says_nothing(schema: Schema, value: Any) -> bool:
    if type(value) is list:
        return not value
    if type(value) is not dict:
        return False
    if schema.values:
        return not value
    # Go holds a container's `resources` by value too.
    is_resources = bool(schema.properties) and schema.properties.keys() <= _RESOURCE_REQUIREMENTS
    return is_resources and equivalent(schema, value, {})


def _is_respelt(schema: Schema, left: Any, right: Any) -> bool:
    """Raises where one of the two does not parse."""
    parse: Callable[[Any], object]
    if _QUANTITY_SUFFIX in schema.openapi.get("pattern", ""):
        parse = quantity
    elif schema.openapi.get("format") == "date-time":
        parse = datetime.fromisoformat
    elif schema.openapi.get("format") == "duration" or _is_printed_by_go(left) or _is_printed_by_go(right):
        parse = nanoseconds
    else:
        return False
    return parse(left) == parse(right)


def _is_printed_by_go(duration: Any) -> bool:
    """Such as `1h0m0s`. Nothing in a schema marks a metav1.Duration, so this spelling has to."""
    return bool(duration == seconds_to_duration(duration_to_seconds(duration)))


# The update as a whole.

_SIDE_EFFECTS = ("managedFields", "resourceVersion", "generation")
# A client can change none of these, but may leave them out of what a mutator sees.
_READ_ONLY = ("uid", "selfLink", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds")
_NOT_COMPARED = frozenset(_SIDE_EFFECTS + _READ_ONLY)
_RELEASED = ("finalizers", "ownerReferences")
"""Controllers and the garbage collector remove these, and a deletion hangs if they cannot."""


class Update:
    """An update's object, compared with the stored one in every version, so that hidden fields count too."""

    def __init__(self, guard: Guard | None, new: Views, old: Views, subresource: str) -> None:
        self._guard = guard
        self._version = version = new.own
        self.is_deleting = bool(member(old.object, "metadata", "deletionTimestamp"))
        self.old, self.new = old, new
        if version.schema.has_defaults:
            # The API server defaults the request, but not a stored object that it had to convert.
            self.old, self.new = _defaulted(old, version), _defaulted(new, version)
        if version.has_status and not subresource:
            self.new = _with_status_of(self.new, self.old)
        self.changes_only_metadata = self._keeps_all_but("metadata")
        """Or nothing. The stash does not count as metadata, since it holds the fields of other versions."""
        self.is_always_allowed = self.changes_only_metadata and self._only_shortens_metadata()
        """Whether it changes nothing, or only removes finalizers or ownerReferences."""

    @cached_property
    def changes_only_metadata_or_status(self) -> bool:
        return self._keeps_all_but("metadata", "status")

    def _only_shortens_metadata(self) -> bool:
        new, old = self._metadata
        changed = [key for key in new.keys() | old.keys() if not same(new.get(key), old.get(key))]
        return all(key in _RELEASED and _is_shortened(new.get(key, []), old.get(key)) for key in changed)

    @property
    def only_releases(self) -> bool:
        """Whether it removes finalizers or ownerReferences, and does nothing else."""
        return self.is_always_allowed and self.changes_metadata

    @property
    def changes_metadata(self) -> bool:
        return not same(*self._metadata)

    @property
    def winds_down(self) -> bool:
        """Whether it changes only the metadata of an object that is being deleted."""
        return self.is_deleting and self.changes_only_metadata

    def keeps(self, version: VersionInfo, paths: tuple[Path, ...]) -> bool:
        """Whether these paths of `version` hold what they held. The items of a keyed list may have moved."""
        new, old = self.new.defaulted(version), self.old.defaulted(version)
        for path in paths:  # noqa: SIM110  (twice as fast as `all`)
            if not _is_same_at(version.schema, new, old, path):
                return False
        return True

    def _keeps_all_but(self, *ignored: str) -> bool:
        # The written version goes first: it needs no conversion, and nearly always shows the change.
        if not self._keeps_fields(self._version, ignored):
            return False
        others = [version for version in self.new.versions.values() if version is not self._version]
        if not all(self._keeps_fields(version, ignored) for version in others):
            return False
        return not (self._guard and self._guard.drops_unknown_data(self.new.object, self.old.object))

    def _keeps_fields(self, version: VersionInfo, ignored: tuple[str, ...]) -> bool:
        blank = dict.fromkeys(ignored)
        new, old = self.new.defaulted(version) | blank, self.old.defaulted(version) | blank
        if self.is_deleting:  # a typed client respells values as it removes its finalizer
            return equivalent(version.schema, new, old)
        return same(new, old)

    @cached_property
    def _metadata(self) -> tuple[Object, Object]:
        """The new and the stored."""
        return self._chosen_metadata(self.new.object), self._chosen_metadata(self.old.object)

    def _chosen_metadata(self, obj: Object) -> Object:
        """The metadata that a client chooses. An empty field counts as absent."""
        for key in self._guard.own_annotations() if self._guard else ():
            obj = annotated(obj, key, "")
        metadata = obj.get("metadata")
        if type(metadata) is not dict:
            return {}
        return {key: value for key, value in metadata.items() if value and key not in _NOT_COMPARED}


def _defaulted(views: Views, version: VersionInfo) -> Views:
    obj = views.defaulted(version)
    return views if obj is views.json(version.name) else views.of(obj)


def _with_status_of(new: Views, old: Views) -> Views:
    """The request's status is discarded, though only after the mutators have seen it."""
    obj, stored = new.object, old.object
    if same(obj.get("status"), stored.get("status")):
        return new
    obj = {key: value for key, value in obj.items() if key != "status"}
    if "status" in stored:
        obj["status"] = stored["status"]
    return new.of(obj)


def _is_shortened(new: Any, old: Any) -> bool:
    if type(new) is not list or type(old) is not list:
        return False
    return len(new) < len(old) and all(item in old for item in new)


def _is_same_at(schema: Schema, new: Any, old: Any, path: Path) -> bool:
    """Below a wildcard, the two need the same items or entries, even such as lack the field."""
    for segment in path:
        if type(new) is dict is type(old) and type(segment) is str:
            new, old = new.get(segment, MISSING), old.get(segment, MISSING)
        elif new is old:  # an update shares with the stored object what it leaves alone
            return True
        elif isinstance(segment, Wildcard):
            depth = len(before_wildcard(path))
            parent = schema.at(path[:depth]) or ANY
            new, old = parts_by_identity(parent, new), parts_by_identity(parent, old)
            below, rest = parent.child(segment) or ANY, path[depth + 1 :]
            return new.keys() == old.keys() and all(_is_same_at(below, new[key], old[key], rest) for key in new)
        else:
            new, old = get(new, (segment,)), get(old, (segment,))
    return same(new, old)


def parts_by_identity(schema: Schema, node: Any) -> dict[Any, Any]:
    """An object's fields by name, a keyed list's items by their keys, and another list's by index."""
    if type(node) is not list or not schema.keys:
        return dict(children(node))
    parts = {}
    seen: Counter[str] = Counter()  # an object that predates the keys can repeat one
    for item in node:
        key = key_of(item, schema.keys)
        parts[key, seen[key]] = item
        seen[key] += 1
    return parts


# Immutable fields: `Resource.immutable`, and `crdhook.immutable`, which a check calls on models or on dicts.


def immutable_check(version: VersionInfo, text: str, label: str) -> Callable[[Object, Object], Iterator[Problem]]:
    """The check, on dicts, behind `Resource.immutable`. Raises `DefinitionError` for a path that cannot be followed."""
    path = parse(text)
    schemas = version.require_path(path, label)
    _require_keyed_lists(path, schemas, label)

    def immutable(obj: Object, old: Object) -> Iterator[Problem]:
        return _changes(schemas, path, obj, old, ())

    return immutable


def _changes(schemas: list[Schema], path: Path, new: Any, old: Any, at: Path) -> Iterator[Problem]:
    """With `spec.volumes[*].size`, volumes may come, go and move. One that stays must keep its size.

    `schemas` are those along `path`, and `at` is how far it has been followed.
    """
    if len(at) == len(path):
        if not equivalent(schemas[-1], new, old):
            yield Problem(show(at), "is immutable")
        return
    segment = path[len(at)]
    if isinstance(segment, str):
        yield from _changes(schemas, path, member(new, segment), member(old, segment), (*at, segment))
    elif type(new) is type(old) is (list if segment is ITEMS else dict):
        stored = parts_by_identity(schemas[len(at)], old)
        for index, (identity, part) in enumerate(parts_by_identity(schemas[len(at)], new).items()):
            if segment is ITEMS and identity not in stored:
                identity = identity[0], 0  # a further item with the same keys is no way round
            if identity in stored:
                place = index if segment is ITEMS else identity
                yield from _changes(schemas, path, part, stored[identity], (*at, place))


def _require_keyed_lists(path: Path, parents: list[Schema], label: str) -> None:
    """Raises `DefinitionError` if the path leads into a list whose items cannot be matched with their old selves."""
    for depth, segment in enumerate(path):
        items = show(path[:depth])
        if type(segment) is int:
            raise DefinitionError(f"{label}: an item's position can change; write {items}[*], or name the whole list")
        if segment is ITEMS and not parents[depth].keys:
            raise DefinitionError(
                f"{label}: {items} has no keys to match its items by; "
                "declare them with ListMap or x-kubernetes-list-map-keys, or name the whole list"
            )


def immutable(obj: Any, old: Any, *paths: str) -> Iterator[Problem]:
    """A problem for each of these fields that an update changes, sets or clears. None on CREATE.

    Another spelling of the same value, such as `1Gi` for `1024Mi`, is no change.
    """
    for text in paths:
        path, label = parse(text), f"immutable({text!r})"
        if not all(isinstance(segment, str) for segment in path):
            raise DefinitionError(f"{label}: name the whole list or map, or use resource.immutable, which takes [*]")
        if _is_model(obj):
            _require_in_model(obj.__class__, path, label)
        schemas = _schemas_of(obj, old, path, label)
        if old is not None:
            yield from _changes(schemas, path, _plain(obj, path), _plain(old, path), ())


def _is_model(value: Any) -> bool:
    return hasattr(value.__class__, "model_fields")


def _fields(model: Any) -> dict[str, Any]:
    """A model's values, by their names on the wire."""
    from crdhook.models.instances import layout_of

    wire = layout_of(model.__class__).wire
    return {wire.get(name, name): value for name, value in model}


def _plain(value: Any, path: Path = ()) -> Any:
    """The value with its models as dicts, and only what lies along `path`. A model's own `==` takes 1 for true."""
    if _is_model(value):
        value = _fields(value)
    if isinstance(value, dict):
        return {key: _plain(child, path[1:]) for key, child in value.items() if not path or key == path[0]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _require_in_model(annotation: Any, path: Path, label: str) -> None:
    """Raises `DefinitionError` if the model has no such field. Goes by types, as the object may lack the parent."""
    from crdhook.models.instances import layout_of
    from crdhook.models.wire import members_of

    for segment in path:
        member = next(member for member in members_of(annotation)[0] if member is not NoneType)
        origin = get_origin(member) or member
        if origin in (Any, object):
            return
        if isinstance(origin, type) and issubclass(origin, abc.Mapping):
            annotation = get_args(member)[1] if get_args(member) else Any
            continue
        if not hasattr(origin, "model_fields"):
            raise DefinitionError(f"{label}: no field {segment}, as its parent has no fields; name the parent")
        fields = layout_of(origin).fields
        if segment not in fields:
            raise DefinitionError(f"{label}: no field {segment}; the fields are {', '.join(fields)}")
        annotation = origin.model_fields[fields[str(segment)][0]].annotation


def _schemas_of(obj: Any, old: Any, path: Path, label: str) -> list[Schema]:
    """The schemas that lead to the field at `path` below `obj`. Raises `DefinitionError` if there is no such field.

    `obj` may be a part, as in `immutable(obj["spec"], old["spec"], "image")`. It is looked for in the object that the
    running check was given.
    """
    call = CURRENT_CALL.get(None)
    if call is None:
        return [ANY]
    version, subject, stored = call
    if type(obj) is type(subject) and (_is_model(obj) or obj.get("apiVersion") == version.api_version):
        return version.require_path(path, label)
    for place, node in chain(_parts(subject), _parts(stored)):
        if node is obj or node is old:
            return version.require_path((*place, *path), label)[len(place) :]
    return [ANY]


def _parts(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every model and dict in the value, with its path."""
    if _is_model(node) or type(node) is dict:
        yield path, node
    for key, child in children(_fields(node) if _is_model(node) else node):
        yield from _parts(child, (*path, key))

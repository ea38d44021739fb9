"""The rules that users write. Each is a pair of op lists, one for each direction."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import combinations
from typing import Any, Literal

from crdhook.conversion.step.functions import FunctionCall
from crdhook.conversion.step.ops import Expect, Hide, Move, Op, Rule
from crdhook.conversion.step.reshapes import Fill, KeyedBy, Pairs, Todo, ToNumber, ToQuantity, Unwrap, Values, Wrap
from crdhook.conversion.step.run import as_json
from crdhook.conversion.step.splits import Join, Split
from crdhook.errors import DefinitionError
from crdhook.jsontree.paths import ITEMS, Path, Wildcard, common, overlap, parse, show, under
from crdhook.jsontree.values import Object, clone
from crdhook.schema.amounts import POWERS_OF_TEN, POWERS_OF_TWO
from crdhook.schema.structural import ENVELOPE


def rename(old: str, new: str) -> Rule:
    """Rename or move a field. If `new` is set already, it wins."""
    text = f"rename({old!r}, {new!r})"
    source, target = _move(text, old, new)
    if source == target:
        raise DefinitionError(f"{text} moves nothing; fields that keep their path need no rule")
    return Rule(text, [Move(text, source, target)], [Move(text, target, source)])


def added(*paths: str) -> Rule:
    """These fields exist only in the newer version."""
    text, expect, hide = _one_sided("added", paths)
    return Rule(text, expect, hide)


def removed(*paths: str) -> Rule:
    """These fields exist only in the older version."""
    text, expect, hide = _one_sided("removed", paths)
    return Rule(text, hide, expect)


def transform(
    path: str,
    up: Callable[[Any], Any],
    down: Callable[[Any], Any],
    to: str | None = None,
    *,
    keep_spelling: bool = True,
) -> Rule:
    """Change one value, and move it if `to` is given.

    The functions never see an absent or null value. They decline one with `raise Unconvertible(reason)`.

    With `keep_spelling=False` the stash keeps no original that differs only in spelling from what comes back, so `90s`
    reads back as `1m30s`, and YAML loses its comments. A value that is declined, rounded or pruned is still kept.
    """
    text = f"transform({path!r})"
    _require_callables(text, up, down)
    source, target = _move(text, path, to or path)
    upward = Move(text, source, target, up, keep_spelling=keep_spelling)
    downward = Move(text, target, source, down, keep_spelling=keep_spelling)
    return Rule(text, [upward], [downward])


def values(path: str, mapping: Mapping[Any, Any]) -> Rule:
    """Map older values to newer ones. Other values pass."""
    text = f"values({path!r})"
    where = _path(text, path)
    pairs = clone(list(mapping.items()))
    if not all(isinstance(value, str | int | float) for pair in pairs for value in pair):
        raise DefinitionError(f"{text} maps strings, numbers and booleans; use transform() for anything else")
    return Rule(text, [Values(text, where, where, pairs=pairs)], [Values(text, where, where, pairs=pairs)])


def map_to_list(path: str, key: str = "name", value: str | None = "value") -> Rule:
    """A map becomes a list of `{key, value}` items, sorted by key.

    With `value=None` the map's values are objects, and each gains the `key` field.
    """
    text = f"map_to_list({path!r})"
    to_list, to_map = Pairs(text, key, value).ops(_path(text, path))
    return Rule(text, [to_list], [to_map])


def list_to_map(path: str, key: str = "name", value: str | None = "value") -> Rule:
    """The reverse of `map_to_list`. Of items with the same key, the map shows the last."""
    text = f"list_to_map({path!r})"
    to_list, to_map = Pairs(text, key, value).ops(_path(text, path))
    return Rule(text, [to_map], [to_list])


def list_to_item(path: str, to: str | None = None) -> Rule:
    """A list becomes its first item, and moves if `to` is given. The stash keeps any other items."""
    text = f"list_to_item({path!r})"
    source, target = _move(text, path, to or path)
    return Rule(text, [Unwrap(text, source, target)], [Wrap(text, target, source)])


def item_to_list(path: str, to: str | None = None) -> Rule:
    """The reverse of `list_to_item`: a value becomes the first item of a list."""
    text = f"item_to_list({path!r})"
    source, target = _move(text, path, to or path)
    return Rule(text, [Wrap(text, source, target)], [Unwrap(text, target, source)])


def split(path: str, into: Iterable[str], by: str) -> Rule:
    """A string becomes one field for each of its parts: `db:5432` is a host and a port.

    Each part takes its field's type. An empty or missing part is an absent field.
    """
    text = f"split({path!r})"
    whole = _path(text, path)
    parts = [_move(text, path, name)[1] for name in _names(into)]
    if len(parts) < 2 or any(overlap(*pair) for pair in combinations(parts, 2)):
        raise DefinitionError(f"{text} needs two or more separate fields, such as into=['spec.host', 'spec.port']")
    if any(under(whole, part) and whole != part for part in parts):
        raise DefinitionError(f"{text} cannot put a part in the place of the string's parent; rename the string first")
    if not isinstance(by, str) or not by:
        raise DefinitionError(f"{text} needs the text between the parts, such as by=':'")
    parent = reduce(common, parts, whole)
    below = whole[len(parent) :], tuple(part[len(parent) :] for part in parts)
    return Rule(text, [Split(text, parent, *below, by)], [Join(text, parent, *below, by)])


def number_to_quantity(path: str, to: str | None = None, *, unit: str) -> Rule:
    """A number of `unit` becomes a quantity, and moves if `to` is given: with `Gi`, 10 is `10Gi`.

    Where the number is an integer, a quantity is rounded up to it, and the stash keeps the original.
    """
    text = f"number_to_quantity({path!r})"
    units = [*POWERS_OF_TWO, *POWERS_OF_TEN]
    if unit not in units:
        raise DefinitionError(f"{text}: {unit!r} is not a unit of Kubernetes; use one of {', '.join(map(repr, units))}")
    source, target = _move(text, path, to or path)
    return Rule(text, [ToQuantity(text, source, target, unit=unit)], [ToNumber(text, target, source, unit=unit)])


def absent_means(path: str, value: Any, *, going: Literal["up", "down"] = "up") -> Rule:
    """Where the older version leaves this field out, the newer one shows `value`; or the reverse, with `going="down"`.

    It also declares that a `function` may make that value out of nothing, which `crdhook check` otherwise refuses.
    """
    text = f"absent_means({path!r}, {value!r})"
    where = _path(text, path)
    if isinstance(where[-1], Wildcard) or value is None or going not in ("up", "down"):
        raise DefinitionError(f"{text} needs a field, a value other than None, and going='up' or going='down'")
    fill, nothing = Fill(text, where, as_json(value)), Op(text)
    return Rule(text, [fill], [nothing]) if going == "up" else Rule(text, [nothing], [fill])


def keyed_by(path: str, *keys: str) -> Rule:
    """These fields identify the items of a list that has no keys in its schema, so that hidden data follows them."""
    text = f"keyed_by({', '.join(map(repr, (path, *keys)))})"
    if not keys or not all(isinstance(key, str) for key in keys):
        raise DefinitionError(
            f"{text} needs each key as its own string, such as keyed_by('spec.ports', 'host', 'port')"
        )
    return _identity(text, path, keys)


def by_position(path: str) -> Rule:
    """An item of this list is known by its index, so hidden data stays where it is when items are edited or moved."""
    return _identity(f"by_position({path!r})", path, ())


def _identity(text: str, path: str, keys: tuple[str, ...]) -> Rule:
    where = _path(text, path)
    declared = KeyedBy(text, where[:-1] if where[-1] is ITEMS else where, keys)
    return Rule(text, [declared], [declared])


def function(
    up: Callable[[Object], object],
    down: Callable[[Object], object],
    covers: Iterable[str],
    *,
    reads: Iterable[str] | None = None,
) -> Rule:
    """A hand-written converter that edits the object's dict in place.

    `covers` names the differences that it accounts for. If it raises, its edits are undone and those are stashed.

    `reads` names whatever else it reads or writes. With that, even empty, it is given only those fields and its covers,
    and the rest of the object is never decoded. `crdhook check` suggests the list, and verifies it.
    """
    names = _names(covers)
    text = f"function({getattr(up, '__name__', 'up')}, {getattr(down, '__name__', 'down')}, covers={names!r})"
    _require_callables(text, up, down)
    paths = tuple(_path(text, name) for name in names)
    read = None if reads is None else tuple(_path(text, name, in_metadata=True) for name in _names(reads))
    return Rule(text, [FunctionCall(text, up, paths, read)], [FunctionCall(text, down, paths, read)])


def todo(path: str, why: str) -> Rule:
    """A draft: the field is hidden from the other version, and `crdhook check` fails with `why` until this is gone.

    The field may be in either version or in both. After a rule that names the same field, it holds that rule back.
    """
    text = f"todo({path!r})"
    if not isinstance(why, str):
        raise DefinitionError(f"{text} needs a reason as its second argument, such as 'is this gone?'")
    where = _path(text, path)
    while isinstance(where[-1], Wildcard):  # items and entries are hidden with their list or map
        where = where[:-1]
    draft = Todo(text, where, why)
    return Rule(text, [draft], [draft])


def _names(paths: Iterable[str]) -> list[str]:
    return [paths] if isinstance(paths, str) else list(paths)


def _require_callables(rule: str, *functions: object) -> None:
    if not all(map(callable, functions)):
        raise DefinitionError(f"{rule} needs a function for both up= and down=")


def _one_sided(name: str, paths: tuple[str, ...]) -> tuple[str, list[Op], list[Op]]:
    each = [(f"{name}({path!r})", _path(f"{name}({path!r})", path)) for path in paths]
    text = f"{name}({', '.join(map(repr, paths))})"
    return text, [Expect(*rule) for rule in each], [Hide(*rule) for rule in each]


def _path(rule: str, text: str, *, in_metadata: bool = False) -> Path:
    if not isinstance(text, str):
        raise DefinitionError(f"{rule}: give each path as its own string, such as 'spec.size'")
    path = parse(text)
    if (path[0] in ENVELOPE and not in_metadata) or not isinstance(path[0], str):
        raise DefinitionError(f"{rule}: rules cannot name {show(path[:1])}; a function may edit labels and annotations")
    if any(type(segment) is int for segment in path):
        raise DefinitionError(f"{rule}: a rule applies to every item of a list; write [*] in place of the index")
    return path


def _move(rule: str, old: str, new: str) -> tuple[Path, Path]:
    source, target = _path(rule, old), _path(rule, new)
    shared = len(common(source, target))
    if any(isinstance(segment, Wildcard) for segment in source[shared:] + target[shared:]):
        raise DefinitionError(
            f"{rule} moves a value out of its list item or map entry; "
            "rename the list or map in a rule of its own first, or use function()"
        )
    return source, target

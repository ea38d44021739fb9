"""The schema as rules reshape it, one after another."""

from dataclasses import dataclass, fields, replace

from crdhook.jsontree.paths import ITEMS, VALUES, Path
from crdhook.schema.structural import ANY, Schema


@dataclass(frozen=True, eq=False)
class Touched(Schema):
    """A container that a rule made, or took something out of."""


@dataclass(frozen=True, eq=False)
class Opaque(Schema):
    """The output of users' code, whose shape is known only at run time."""

    rule: str = ""


def opaque(rule: str) -> Opaque:
    return Opaque(preserve=True, rule=rule)


def at(schema: Schema, path: Path) -> Schema | None:
    for segment in path:
        if isinstance(schema, Opaque):
            break
        child = schema.child(segment)
        if child is None:
            return None
        schema = child
    return schema


def declares(schema: Schema, path: Path) -> bool:
    """Whether the path is spelled out in the schema, rather than merely allowed by it."""
    parent, node = at(schema, path[:-1]), at(schema, path)
    if parent is None or node is None or node is ANY or isinstance(node, Opaque):
        return False
    return not isinstance(path[-1], str) or path[-1] in parent.properties


def replaced(schema: Schema | None, path: Path, node: Schema | None) -> Schema | None:
    """Put `node` at the path, making parents, or remove what is there if it is None."""
    if not path:
        return node
    segment, rest = path[0], path[1:]
    if isinstance(schema, Opaque):
        return schema
    schema = schema or Schema("array" if segment is ITEMS else "object")
    if schema.type not in ("any", "array" if segment is ITEMS else "object"):
        return schema
    touched = Touched(**{field.name: getattr(schema, field.name) for field in fields(Schema)})
    child = replaced(schema.child(segment), rest, node)
    if segment is ITEMS:
        return replace(touched, items=child)
    if segment is VALUES:
        return replace(touched, values=child)
    properties = {name: value for name, value in {**schema.properties, str(segment): child}.items() if value}
    return replace(touched, properties=properties)


def renamed_key(schema: Schema, old: Path, new: Path) -> Schema:
    """Keep a keyed list's keys in step with a rename inside its items."""
    items = at(schema, old[:-2]) if old[-2:-1] == (ITEMS,) and old[:-1] == new[:-1] else None
    if items is None or old[-1] not in items.keys:
        return schema
    keys = tuple(str(new[-1]) if key == old[-1] else key for key in items.keys)
    return replaced(schema, old[:-2], replace(items, keys=keys)) or schema


def children(schema: Schema) -> list[tuple[Path, Schema]]:
    found: list[tuple[Path, Schema | None]] = [((name,), child) for name, child in schema.properties.items()]
    found += [((ITEMS,), schema.items), ((VALUES,), schema.values)]
    return [(path, child) for path, child in found if child]


def leftovers(schema: Schema, path: Path) -> list[tuple[Path, Schema]]:
    """The fields at or below this node that no rule has accounted for."""
    if isinstance(schema, Opaque):
        return []
    if not isinstance(schema, Touched) or schema.preserve:
        return [(path, schema)]
    return [found for step, child in children(schema) for found in leftovers(child, path + step)]

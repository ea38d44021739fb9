"""`keyed_by` and `by_position`: what identifies the items of a list whose schema names no keys."""

from dataclasses import dataclass

from crdhook.conversion.step import flow
from crdhook.conversion.step.ops import CompileContext, Op
from crdhook.jsontree.paths import ITEMS, Path, show
from crdhook.schema.structural import Schema


@dataclass
class KeyedBy(Op):
    """Changes no object. The stash reads it."""

    path: Path
    keys: tuple[str, ...]
    """With none, an item is known by its index."""

    def item_and_keys(self) -> list[Path]:
        item = (*self.path, ITEMS)
        return [item, *((*item, key) for key in self.keys)]

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        node = flow.at(schema, self.path)
        if node is None:
            context.unknown.append((self.rule, self.path, schema))
        elif node.type not in ("array", "any"):
            context.faults.append(f"{self.rule}: {show(self.path)} is not a list in {context.source}; name the list")
        elif node.keys and not self.keys:
            context.faults.append(f"{self.rule}: the list has keys in {context.source}, which identify its items")
        elif node.items:
            fields = ", ".join(node.items.properties) or "no fields"
            context.faults += [
                f"{self.rule}: the items have no field {key} in {context.source}; they have {fields}"
                for key in self.keys
                if node.items.child(key) is None
            ]
        return schema

    def tracks_loss(self, schema: Schema) -> bool:
        return True

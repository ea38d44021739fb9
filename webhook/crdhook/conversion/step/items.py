"""`list_to_item` and `item_to_list`: a list in one version, and its first item in the other."""

from dataclasses import dataclass, replace
from typing import Any

from crdhook.conversion.step.ops import CompileContext, Move, RuleKind
from crdhook.conversion.step.run import Edit, Run
from crdhook.errors import Unconvertible
from crdhook.jsontree.paths import ITEMS, Path, Wildcard, bind, rebase, under
from crdhook.jsontree.values import MISSING
from crdhook.schema.structural import Schema


@dataclass
class _ItemMove(Move):
    @property
    def kind(self) -> RuleKind:
        return "reshape"

    def carries(self, hidden: Path) -> Path | None:
        return None if under(hidden, self.old) else super().carries(hidden)

    def tracks_loss(self, schema: Schema) -> bool:
        return self.old == self.new


@dataclass
class Wrap(_ItemMove):
    """A value becomes the only item of a list."""

    def outcome(self, node: Schema, context: CompileContext) -> Schema:
        return Schema("array", items=replace(node, nullable=False), nullable=node.nullable)

    def value_edit(self, context: CompileContext) -> Edit:
        return lambda value, _: [value]

    def translate(self, path: Path) -> list[Path]:
        if not under(path, self.old):
            return [path]
        whole, below = rebase(path[: len(self.old)], self.old, self.new), path[len(self.old) :]
        if not below:
            return [whole]
        is_pattern = any(isinstance(segment, Wildcard) for segment in path)
        return [(*whole, ITEMS if is_pattern else 0, *below)]

    def untranslate(self, path: Path) -> Path:
        if not under(path, self.new):
            return path
        return rebase(path[: len(self.new)], self.new, self.old) + path[len(self.new) + 1 :]


@dataclass
class Unwrap(_ItemMove):
    """A list becomes its first item. The other items are left out, and so go to the stash."""

    def outcome(self, node: Schema, context: CompileContext) -> Schema:
        if node.items is None:
            context.faults.append(f"{self.rule} needs a list in {context.source}, which has {node.type} there")
            return node
        return replace(node.items, nullable=node.nullable)

    def value_edit(self, context: CompileContext) -> Edit:
        def first(items: Any, run: Run) -> Any:
            if type(items) is not list:
                run.lossy = True
                error = Unconvertible("must be a list")
                run.events.append(context.failure(self.rule, bind(self.old, run.bound), items, error))
                return MISSING
            # Null would stand for the whole list on the way back.
            item = MISSING if not items or items[0] is None else items[0]
            run.lossy |= item is MISSING or len(items) > 1
            return item

        return first

    def translate(self, path: Path) -> list[Path]:
        if not under(path, self.old):
            return [path]
        whole, below = rebase(path[: len(self.old)], self.old, self.new), path[len(self.old) :]
        if below and below[0] not in (0, ITEMS):
            return []
        return [whole + below[1:]]

    def untranslate(self, path: Path) -> Path:
        if not under(path, self.new):
            return path
        whole, below = rebase(path[: len(self.new)], self.new, self.old), path[len(self.new) :]
        return (*whole, ITEMS, *below) if below else whole

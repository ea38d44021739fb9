"""`function`: a hand-written converter, which edits a copy of the object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crdhook.conversion.step import flow
from crdhook.conversion.step.calling import as_json, call_rule, is_failure
from crdhook.conversion.step.ops import CompileContext, Op, RuleKind
from crdhook.conversion.step.run import Edit, Run, within
from crdhook.jsontree.paths import Path, bind, find, under
from crdhook.jsontree.values import MISSING, Object, member, sorted_clone
from crdhook.schema.objectmeta import is_qualified, is_word
from crdhook.schema.structural import Schema


@dataclass
class FunctionCall(Op):
    function: Callable[[Object], object]
    covers: tuple[Path, ...]

    def paths(self) -> tuple[Path, ...]:
        return ((),)

    @property
    def kind(self) -> RuleKind:
        return "function"

    def fields(self) -> tuple[Path, ...]:
        return self.covers

    def flow(self, schema: Schema, context: CompileContext) -> Schema:
        before = schema
        for path in self.covers:
            if flow.at(before, path) is None:
                context.unknown_covers.append((self.rule, path, before))
            schema = flow.replaced(schema, path, flow.opaque(self.rule)) or schema
        return schema

    def compile(self, context: CompileContext) -> Edit:
        covers = [(path, context.origin(path), within(path, lambda *_: MISSING)) for path in self.covers]

        def call(obj: Object, run: Run) -> Any:
            try:
                edited = sorted_clone(obj)
                returned = call_rule(self.rule, self.function, edited)
                if returned is not edited and member(returned, "apiVersion") == obj["apiVersion"]:
                    raise TypeError("a function must edit the object in place, but this one returned a copy")
                return _with_identity(as_json(edited), obj)
            except BaseException as error:
                if not is_failure(error):
                    raise
                for path, origin, remove in covers:
                    for found, value in find(obj, path):
                        bound = [actual for actual, segment in zip(found, path, strict=True) if actual != segment]
                        run.events.append(context.failure(self.rule, bind(origin, bound), value, error))
                    obj = remove(obj, run)
                return obj

        return call

    def translate(self, path: Path) -> list[Path]:
        for cover in self.covers:
            if under(path, cover):
                bound = [actual for actual, segment in zip(path, cover, strict=False) if actual != segment]
                return [path, bind(cover, bound), *(bind(other, bound) for other in self.covers)]
        return [path]

    def carries(self, hidden: Path) -> Path | None:
        return None if any(under(cover, hidden) for cover in self.covers) else hidden


def _with_identity(edited: Object, original: Object) -> Object:
    """Keep the only metadata edits that the API server accepts from a conversion: valid labels and annotations."""
    metadata = original.get("metadata", MISSING)
    for name in ("labels", "annotations"):
        old, new = member(original, "metadata", name), member(edited, "metadata", name)
        if new == old:
            continue
        for key, value in (new or {}).items():
            valid = type(value) is str and (name == "annotations" or not value or is_word(value))
            if value != member(old, key) and not (valid and is_qualified(key)):
                raise ValueError(f"the API server would refuse metadata.{name}[{key!r}] = {value!r}")
        kept = {key: value for key, value in metadata.items() if key != name} if type(metadata) is dict else {}
        metadata = kept | {name: new} if new else kept
    fixed = {"apiVersion": original["apiVersion"], "kind": original.get("kind", MISSING), "metadata": metadata}
    return {key: value for key, value in (edited | fixed).items() if value is not MISSING}

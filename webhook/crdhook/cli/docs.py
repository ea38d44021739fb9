"""`crdhook docs`: a Markdown reference and JSON Schemas for the app's CRDs."""

import json
import pathlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import click

from crdhook.app import Kind
from crdhook.cel.rules import RULES
from crdhook.cli.options import app_option, chosen_kinds, kinds_argument
from crdhook.conversion.step.direction import Direction
from crdhook.conversion.step.reshapes import Values
from crdhook.errors import CrdhookError
from crdhook.jsontree.paths import Path, show
from crdhook.jsontree.values import MISSING, Object
from crdhook.problems import printable
from crdhook.schema.crd import Crd, VersionInfo, newness
from crdhook.schema.objectmeta import METADATA
from crdhook.schema.structural import ENVELOPE, Schema

# A version's schema as JSON Schema, for editors and kubeconform. It refuses only what the API server refuses.
#
# A CRD's own schema will not do: it is silent on metadata and unknown fields, and its keywords have other meanings.

_SAME_MEANING = ("title", "description", "default", "enum", "multipleOf")
_SIZES = tuple(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties"))
_SHARED_FORMATS = ("date", "date-time", "ipv4", "ipv6")
"""The others are unknown to JSON Schema, or mean something else there, as `duration` does."""
_ONLY_IN_GO = re.compile(r"\(\?[^:]|\\[pPQAza]|\\x\{|\[:\^?\w+:\]|\[\^?\]")
"""Editors read a pattern as JavaScript does, which refuses or misreads these."""


def json_schema(crd: Crd, version: VersionInfo) -> Object:
    root = _node(version.schema, may_be_null=False, is_resource=True)
    for name, value in {"apiVersion": version.api_version, "kind": crd.kind}.items():
        root["properties"][name] = {"type": "string", "enum": [value]}
    root["required"] = list(dict.fromkeys([*root["required"], "metadata"]))
    root["properties"]["metadata"]["type"] = "object"
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "title": f"{crd.kind} {version.name}"}


def _node(schema: Schema, *, may_be_null: bool, is_resource: bool = False) -> Object:
    """`may_be_null` where the API server would drop a null, or put the default in its place."""
    node = _constraints(schema.openapi)
    if schema.type != "any":
        types = ["integer", "string"] if schema.type == "int-or-string" else [schema.type]
        types += ["null"] if may_be_null or schema.nullable else []
        node["type"] = types if len(types) > 1 else types[0]
    if "enum" in node and may_be_null and not schema.nullable:
        node["enum"] = [*node["enum"], None]
    if schema.items:
        node["items"] = _node(schema.items, may_be_null=schema.items.default is not MISSING)
    if schema.openapi.get("x-kubernetes-list-type") == "set":
        node["uniqueItems"] = True
    if schema.type == "object" or schema.properties:
        node |= _field_schemas(
            schema, is_resource=is_resource or bool(schema.openapi.get("x-kubernetes-embedded-resource"))
        )
    return node


def _field_schemas(schema: Schema, *, is_resource: bool) -> Object:
    required = required_fields(schema)
    if is_resource:
        required = list(dict.fromkeys(["apiVersion", "kind", *required]))
    properties = {name: _node(child, may_be_null=name not in required) for name, child in schema.properties.items()}
    if is_resource:
        properties["metadata"] = _metadata(schema)
    others = _node(schema.values, may_be_null=True) if schema.values else schema.preserve
    node = {"properties": properties, "required": required}
    return {key: value for key, value in node.items() if value} | {"additionalProperties": others}


def required_fields(schema: Schema) -> list[str]:
    """Those that a manifest must have. The API server fills in a default before it looks."""
    defaulted = {name for name, child in schema.properties.items() if child.default is not MISSING}
    return [name for name in schema.openapi.get("required") or () if name not in defaulted]


def _metadata(resource: Schema) -> Object:
    """Kubernetes' own fields, with what the CRD says of the name."""
    node = _node(METADATA, may_be_null=True)
    declared = resource.openapi.get("properties", {}).get("metadata", {}).get("properties", {})
    for name in declared.keys() & {"name", "generateName"}:
        node["properties"][name] |= _constraints(declared[name])
    return node


def _constraints(openapi: Object) -> Object:
    """What a node says of a value, apart from its type and its parts."""
    node = {key: openapi[key] for key in (*_SAME_MEANING, *_SIZES) if openapi.get(key) is not None}
    for bound in ("minimum", "maximum"):
        exclusive = f"exclusive{bound.capitalize()}"
        if openapi.get(bound) is not None:
            node[exclusive if openapi.get(exclusive) else bound] = openapi[bound]
    if openapi.get("format") in _SHARED_FORMATS:
        node["format"] = openapi["format"]
    if openapi.get("pattern") and not _ONLY_IN_GO.search(openapi["pattern"]):
        node["pattern"] = openapi["pattern"]
    if openapi.get("example") is not None:
        node["examples"] = [openapi["example"]]
    # Branches are judged after defaults, and may have lost a pattern or a format here. So these only get laxer:
    # `not` is left out, and `oneOf` does not insist that the other branches fail.
    choices = [openapi[key] for key in ("anyOf", "oneOf") if openapi.get(key)]
    choices += [[branch] for branch in openapi.get("allOf") or ()]
    if choices and not openapi.get("x-kubernetes-int-or-string") and not Schema.read(openapi).has_defaults:
        node["allOf"] = [{"anyOf": [_branch(branch) for branch in branches]} for branches in choices]
    return node


def _branch(openapi: Object) -> Object:
    node = _constraints(openapi)
    if openapi.get("required"):
        node["required"] = openapi["required"]
    if openapi.get("properties"):
        node["properties"] = {name: _branch(child) for name, child in openapi["properties"].items()}
    if openapi.get("items"):
        node["items"] = _branch(openapi["items"])
    return node


# The pages of `crdhook docs`: one for a kind, with what changed between its versions, and one for each version.

_CHANGES = {
    "rename": "Renamed",
    "map_to_list": "The map becomes a list",
    "list_to_map": "The list becomes a map",
    "list_to_item": "The list becomes its first item",
    "item_to_list": "Becomes the first item of a list",
    "split": "Split into parts",
    "number_to_quantity": "The number becomes a quantity",
    "absent_means": "Has a value where the other version leaves it out",
}
"""By the rule's name. Any other runs the user's code, of which nothing can be said."""
_LIMITS = {
    "format": "Format",
    "pattern": "Pattern",
    "multipleOf": "Multiple of",
    "minLength": "Minimum length",
    "maxLength": "Maximum length",
    "minItems": "Minimum items",
    "maxItems": "Maximum items",
    "minProperties": "Minimum entries",
    "maxProperties": "Maximum entries",
}
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~#$!]|^[-+=]|(?<=^\d)[.)]")


def file_stem(crd: Crd, version: str = "") -> str:
    """`trainjob_v1`, which is the name that kubeconform makes of a kind and a version."""
    return "_".join(filter(None, (crd.kind.lower(), version)))


def kind_page(kind: Kind) -> str:
    crd = kind.crd
    names = crd.manifest["spec"]["names"]
    scope = "A namespaced" if crd.namespaced else "A cluster-scoped"
    typed = _codes([crd.plural, *names.get("shortNames", ())])
    rows = []
    for name in sorted(crd.versions, key=newness, reverse=True):
        stem = file_stem(crd, name)
        schema = f"[{_code(f'{stem}.json')}]({stem}.json)" if name in crd.served else ""
        rows.append((f"[{_text(name)}]({stem}.md)", _standing(crd, name), schema))
    parts = [
        f"# {_text(crd.kind)}",
        f"{scope} kind of {_code(crd.group)}. For kubectl: {typed}.",
        _table(("Version", "State", "JSON Schema"), rows),
    ]
    steps = [direction for direction in kind.require_converter().directions if direction.up]
    for step in sorted(steps, key=lambda step: newness(step.target.name), reverse=True):
        older, newer = _text(step.source.name), _text(step.target.name)
        rows = [*_rule_rows(step), *_constraint_rows(step)]
        parts.append(f"## From {older} to {newer}")
        parts.append(_table((older, newer, "Change"), rows) if rows else "No field changes.")
    return "\n\n".join(parts) + "\n"


def version_page(crd: Crd, version: VersionInfo) -> str:
    root = version.schema
    overview = f"[{_text(crd.kind)}]({file_stem(crd)}.md)"
    parts = [
        f"# {_text(crd.kind)} {_text(version.name)}",
        f"{_code(f'apiVersion: {version.api_version}')}. {_standing(crd, version.name)}",
        _text(root.openapi.get("description", "")),
        "<br>".join(_rules(root.openapi)),
    ]
    if version.replicas:
        parts.append(f"`kubectl scale` sets {_code(show(version.replicas))}.")
    rows = []
    for path, schema, is_required in _fields(root):
        notes = [_text(schema.openapi.get("description", "")), *_facts(schema, is_required)]
        rows.append((_code(show(path)), _type(schema), "<br>".join(filter(None, notes))))
    parts += [_table(("Field", "Type", "Description"), rows), f"All versions, and what changed: {overview}"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _standing(crd: Crd, version: str) -> str:
    [entry] = [each for each in crd.manifest["spec"]["versions"] if each["name"] == version]
    sentences = ["Served." if entry.get("served") else "Not served."]
    if entry.get("storage"):
        sentences.append("Objects are stored in it.")
    if entry.get("deprecated"):
        warning = entry.get("deprecationWarning")
        sentences.append(f"**Deprecated:** {_text(warning)}" if warning else "**Deprecated.**")
    return " ".join(sentences)


def _fields(root: Schema) -> Iterator[tuple[Path, Schema, bool]]:
    """Each field, and whether it is required. Items and map values count only if there is more to say than a type."""
    for path, schema in root.walk():
        if not path or path[0] in ENVELOPE:
            continue
        if type(path[-1]) is str:
            yield path, schema, path[-1] in required_fields(root.at(path[:-1]) or root)
        elif _facts(schema, is_required=False):
            yield path, schema, False


def _type(schema: Schema) -> str:
    if schema.items:
        return f"list of {_type(schema.items)}"
    if schema.values:
        return f"map of {_type(schema.values)}"
    return schema.type.replace("int-or-string", "integer or string")


def _facts(schema: Schema, is_required: bool) -> list[str]:
    """What the API server enforces or fills in, a line for each."""
    node = schema.openapi
    facts = ["**Required**"] if is_required else []
    if schema.default is not MISSING:
        facts.append(f"Default: {_value(schema.default)}")
    if node.get("enum"):
        facts.append(f"One of: {', '.join(map(_value, node['enum']))}")
    for bound, exclusive in (("Minimum", "More than"), ("Maximum", "Less than")):
        if node.get(bound.lower()) is not None:
            facts.append(f"{exclusive if node.get(f'exclusive{bound}') else bound}: {_value(node[bound.lower()])}")
    facts += [f"{label}: {_code(str(node[key]))}" for key, label in _LIMITS.items() if node.get(key) is not None]
    if schema.keys:
        facts.append(f"Items are unique by {_codes(schema.keys)}")
    if node.get("x-kubernetes-list-type") == "set":
        facts.append("Items are unique")
    if node.get("nullable"):
        facts.append("May be null")
    if node.get("x-kubernetes-preserve-unknown-fields"):
        facts.append("Unknown fields are kept")
    return facts + _rules(node)


def _rules(node: Object) -> list[str]:
    lines = []
    for entry in node.get(RULES) or ():
        message = f" ({_text(entry['message'])})" if entry.get("message") else ""
        lines.append(f"Rule: {_code(' '.join(entry['rule'].split()))}{message}")
    return lines


def _rule_rows(step: Direction) -> Iterator[tuple[str, str, str]]:
    """What the step's rules say, in their order. Each side has its own version's names."""
    for rule, kind in step.rules.items():
        older, newer = _named(step, rule), _named(step.back, rule)
        if kind != "note":
            yield _cell(step, older), _cell(step.back, newer), _change(step, rule)
        elif older and not newer and step.hides(older[0]):
            yield _cell(step, older), "", "Removed"
        elif newer and not older and step.back.hides(newer[0]):
            yield "", _cell(step.back, newer), "Added"


def _named(direction: Direction, rule: str) -> list[Path]:
    """The fields of the source version that a rule is about."""
    paths = dict.fromkeys(field.path for field in direction.fields if field.rule == rule)
    return [path for path in paths if direction.source.schema.at(path)]


def _cell(direction: Direction, paths: list[Path]) -> str:
    root = direction.source.schema
    return "<br>".join(f"{_code(show(path))} ({_type(root.at(path) or root)})" for path in paths)


def _change(step: Direction, rule: str) -> str:
    op = step.op_of(rule)
    if isinstance(op, Values):
        return "<br>".join(f"{_value(old)} becomes {_value(new)}" for old, new in op.pairs)
    return _CHANGES.get(rule.partition("(")[0], "Converted")


def _constraint_rows(step: Direction) -> Iterator[tuple[str, str, str]]:
    """The fields that keep their value, and have another default or other limits. These need no rule."""
    newer = {path: _facts(schema, is_required) for path, schema, is_required in _fields(step.target.schema)}
    for path, schema, is_required in _fields(step.source.schema):
        translated = step.translate(path)
        if translated not in newer or path in (*step.changed, *step.covers):
            continue
        before, after = _facts(schema, is_required), newer[translated]
        lines = [f"No longer: {fact}" for fact in before if fact not in after]
        lines += [f"Now: {fact}" for fact in after if fact not in before]
        if lines:
            yield _code(show(path)), _code(show(translated)), "<br>".join(lines)


def _table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heading, ("---",) * len(heading), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str) -> str:
    """Users' text, such that it shows as written and stays on one line. Paragraphs are kept apart."""
    paragraphs = (printable(" ".join(part.split())) for part in re.split(r"\n\s*\n", text.strip()))
    return "<br>".join(_SPECIAL.sub(lambda special: f"\\{special[0]}", paragraph) for paragraph in paragraphs)


def _code(text: str) -> str:
    """Backticks would do for most text, but not for a `|`, which a table escapes in them and a paragraph does not."""
    text = printable(text)
    if "`" in text or "|" in text:
        return f"<code>{_SPECIAL.sub(lambda special: f'&#{ord(special[0])};', text)}</code>"
    return f"`{text}`"


def _codes(texts: Iterable[str]) -> str:
    return ", ".join(map(_code, texts))


def _value(value: Any) -> str:
    return _code(json.dumps(value, ensure_ascii=False))


# The command.

_MARK = "Generated by `crdhook docs`, which overwrites this file."
_HEAD_BYTES = 200


@click.command("docs")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=pathlib.Path))
@kinds_argument
@app_option
def docs_command(folder: pathlib.Path, kinds: tuple[str, ...], app_location: str) -> None:
    """Write a Markdown reference, and JSON Schemas for editors and kubeconform.

    DIR/GROUP/KIND.md has the versions and what changed between them. Each version gets KIND_VERSION.md and, if it is
    served, KIND_VERSION.json. Run it again for each release: it overwrites or removes what it wrote, and nothing else.
    """
    custom = [kind for kind in chosen_kinds(app_location, kinds) if kind.crd.is_custom]
    if not custom:
        raise CrdhookError("there is no CRD to describe; Kubernetes documents its built-in kinds itself")
    files: dict[pathlib.Path, str] = {}
    earlier: set[pathlib.Path] = set()
    for kind in custom:
        group = folder / kind.crd.group
        files |= {group / name: text for name, text in _files(kind).items()}
        earlier.update(filter(_is_generated, group.glob(f"{file_stem(kind.crd)}_*")))
    for path in files:
        if path.exists() and not _is_generated(path):
            raise CrdhookError(f"{path} is not from `crdhook docs`, so nothing was written; name another folder")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    gone = sorted(earlier - files.keys())  # a schema left behind would pass a version that is gone
    for path in gone:
        path.unlink()
    for path in files:  # only now, since a closed pipe ends the command
        click.echo(f"wrote {path}")
    for path in gone:
        click.echo(f"removed {path}")


def _files(kind: Kind) -> dict[str, str]:
    crd = kind.crd
    files = {f"{file_stem(crd)}.md": f"<!-- {_MARK} -->\n\n{kind_page(kind)}"}
    for version in crd.versions.values():
        stem = file_stem(crd, version.name)
        files[f"{stem}.md"] = f"<!-- {_MARK} -->\n\n{version_page(crd, version)}"
        if version.served:
            schema = {"$comment": _MARK} | json_schema(crd, version)
            files[f"{stem}.json"] = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    return files


def _is_generated(path: pathlib.Path) -> bool:
    return path.suffix in (".md", ".json") and path.is_file() and _MARK.encode() in path.read_bytes()[:_HEAD_BYTES]

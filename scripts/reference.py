"""Write docs/reference.md from the docstrings of the public names and the help of the commands.

Names are read from the source text and not imported, so that they appear as they were written, on any Python.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click

from crdhook.cli.main import main

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference.md"
MODULES = ["crdhook", "crdhook.fields", "crdhook.transforms", "crdhook.testing", "crdhook.kopf"]
WIDTH = 120
HEAD = """\
<!-- Do not edit. Change the docstring or the command's help, and run: python scripts/reference.py -->

# Reference

Every public name and command. A type that has no entry here, such as `Rule`, is one that you receive or pass on, and do
not import."""


class Module:
    """One source file of the package."""

    def __init__(self, name: str) -> None:
        path = ROOT / "webhook" / name.replace(".", "/")
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        self.source = path.read_text(encoding="utf-8")
        self.tree = ast.parse(self.source)

    def exports(self) -> list[str]:
        return ast.literal_eval(self.find("__all__").node.value)

    def find(self, name: str) -> "Definition | None":
        """Where a name is defined, following imports within the package."""
        for definition in self.definitions(self.tree):
            if definition.name == name:
                return definition
        for node in ast.walk(self.tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("crdhook"):
                for alias in node.names:
                    if name == (alias.asname or alias.name):
                        return read(node.module).find(alias.name)
        return None

    def definitions(self, parent: ast.Module | ast.ClassDef) -> Iterator["Definition"]:
        """The functions, classes and assignments of a module or class. An assignment's docstring follows it."""
        for node, following in pairwise([*parent.body, None]):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                yield Definition(self, node.name, node, ast.get_docstring(node) or "")
            elif isinstance(node, ast.Assign):
                yield Definition(self, self.text(node.targets[0]), node, string_of(following))
            elif isinstance(node, ast.AnnAssign):
                yield Definition(self, self.text(node.target), node, string_of(following))

    def text(self, node: ast.AST) -> str:
        """A node's source, on one line."""
        text = " ".join(ast.get_source_segment(self.source, node).split())
        return re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", text)

    def public_text(self, node: ast.AST) -> str:
        """The same, with the package's own aliases and constants spelled out: `Object` gives `dict[str, Any]`."""

        def spell_out(word: re.Match[str]) -> str:
            found = self.find(word[0])
            if not found or not isinstance(found.node, ast.Assign) or word[0] in public_names():
                return word[0]
            if isinstance(found.node.value, ast.Call):  # a TypeVar or a sentinel
                return word[0].lstrip("_")
            return found.module.public_text(found.node.value)

        return re.sub(r'"[^"]*"|[\w.]+', spell_out, self.text(node))


class Definition(NamedTuple):
    module: Module
    name: str
    node: ast.stmt
    doc: str


read = cache(Module)


@cache
def public_names() -> set[str]:
    return {name for module in MODULES for name in read(module).exports()}


def string_of(node: ast.stmt | None) -> str:
    match node:
        case ast.Expr(ast.Constant(str(text))):
            return inspect.cleandoc(text)
    return ""


def prose(doc: str) -> str:
    """A docstring as Markdown, in which an example needs a fence."""
    paragraphs = []
    for paragraph in doc.split("\n\n"):
        if paragraph.startswith((">>>", "  ")):
            paragraph = f"```text\n{textwrap.dedent(paragraph)}\n```"
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs).replace("\n```\n\n```text\n", "\n\n")


def table(*rows: list[str]) -> str:
    """The first row is the header. A column with nothing below its header is left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    lines = []
    for row in zip(*columns, strict=True):
        cells = (" ".join(cell.split()).replace("|", r"\|") for cell in row)
        lines.append(f"| {' | '.join(cells)} |")
    lines.insert(1, "|---" * len(columns) + "|")
    return "\n".join(lines)


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def signature(name: str, parameters: list[str], returns: str = "") -> str:
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) > WIDTH:
        line = "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){returns}"])
    return f"```text\n{line}\n```"


def parameters_of(function: Definition) -> list[str]:
    spell, arguments = function.module.public_text, function.node.args

    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        text = argument.arg
        if argument.annotation:
            text += f": {spell(argument.annotation)}"
        if default:
            text += f" = {spell(default)}"
        return text

    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = list(map(written, positional, defaults))
    if arguments.posonlyargs:
        parameters.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg:
        parameters.append(f"*{written(arguments.vararg)}")
    elif arguments.kwonlyargs:
        parameters.append("*")
    parameters += map(written, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f"**{written(arguments.kwarg)}")
    return [parameter for parameter in parameters if parameter not in ("self", "cls")]


def decorators_of(definition: Definition) -> str:
    return " ".join(map(definition.module.text, definition.node.decorator_list))


class Field(NamedTuple):
    name: str
    type: str
    default: str
    doc: str


def field_of(member: Definition) -> Field:
    """An annotated attribute, whose value may be a call of pydantic's `Field` or of a dataclass's `field`."""
    spell, doc = member.module.public_text, member.doc
    default = ""
    match member.node.value:
        case ast.Call(ast.Name("Field" | "field"), _, keywords):
            for keyword in keywords:
                if keyword.arg == "default":
                    default = spell(keyword.value)
                elif keyword.arg == "default_factory":
                    default = f"{spell(keyword.value)}()".replace("list()", "[]").replace("dict()", "{}")
                elif keyword.arg == "description":
                    doc = ast.literal_eval(keyword.value)
        case ast.expr() as value:
            default = spell(value)
    return Field(member.name, spell(member.node.annotation), default, doc)


def dataclass_parameters(fields: list[Field], *, keyword_only: bool) -> list[str]:
    parameters = ["*"] if keyword_only else []
    for field in fields:
        if field.type == "KW_ONLY":
            parameters.append("*")
        elif field.default:
            parameters.append(f"{field.name}: {field.type} = {field.default}")
        else:
            parameters.append(f"{field.name}: {field.type}")
    return parameters


def describe_function(function: Definition, name: str) -> Iterator[str]:
    returns = f" -> {function.module.public_text(function.node.returns)}"
    yield signature(name, parameters_of(function), returns)
    yield prose(function.doc)


def describe_class(cls: Definition) -> Iterator[str]:
    members = {member.name: member for member in cls.module.definitions(cls.node)}
    for base in map(cls.module.text, cls.node.bases):
        parent = cls.module.find(base)
        if parent and base not in public_names() and not parent.node.bases:  # all ours, with no entry to point to
            inherited = parent.module.definitions(parent.node)
            members |= {member.name: member for member in inherited if member.name not in members}
    fields = [field_of(member) for member in members.values() if isinstance(member.node, ast.AnnAssign)]
    if "__init__" in members:
        yield signature(cls.name, parameters_of(members["__init__"]))
    elif "dataclass" in decorators_of(cls):
        yield signature(cls.name, dataclass_parameters(fields, keyword_only="kw_only=True" in decorators_of(cls)))
    yield prose(cls.doc)
    if "__init__" in members:
        yield prose(members["__init__"].doc)
    for base in map(cls.module.text, cls.node.bases):
        if base in public_names():
            yield f"A subclass of `{base}`."

    methods = []
    for member in members.values():
        if member.name.startswith(("_", "model_")) or not isinstance(
            member.node, ast.FunctionDef | ast.AsyncFunctionDef
        ):
            continue
        if "property" in decorators_of(member):
            fields.append(Field(member.name, cls.module.public_text(member.node.returns), "", member.doc))
        else:
            methods.append(member)
    rows = [[code(f.name), code(f.type), code(f.default), f.doc] for f in fields if not f.name.startswith("_")]
    if rows:
        yield table(["Field", "Type", "Default", "Meaning"], *rows)
    for method in methods:
        yield f"#### `{cls.name}.{method.name}`"
        owner = f"{cls.name}." if "classmethod" in decorators_of(method) else ""
        yield from describe_function(method, owner + method.name)


def describe_module(name: str) -> Iterator[str]:
    module = read(name)
    yield f"## `{name}`"
    for definition in map(module.find, module.exports()):
        yield f"### `{name}.{definition.name}`"
        match definition.node:
            case ast.ClassDef():
                yield from describe_class(definition)
            case ast.FunctionDef():
                yield from describe_function(definition, definition.name)
            case _:
                # The options of a pydantic Field, such as a long pattern, say less than the docstring.
                value = re.sub(r"Field\(.*\)", "Field(...)", definition.module.text(definition.node.value))
                yield f"```text\n{definition.name} = {value}\n```"
                yield prose(definition.doc)


def describe_kubernetes_models() -> Iterator[str]:
    """They are many, and Kubernetes documents their fields, so only their names are given."""
    yield "## `crdhook.k8s`"
    yield "A `Model` for each of [Kubernetes' own types](models.md#kubernetes-types):"
    yield textwrap.fill(", ".join(map(code, read("crdhook.k8s").exports())) + ".", WIDTH)


def describe_flag(option: click.Option, context: click.Context) -> list[str]:
    flag = ", ".join(sorted(option.opts, key=len) + option.secondary_opts)
    if not option.is_flag:
        flag += f" {option.make_metavar(context).removesuffix(' RANGE')}"
    meaning = option.help or ""
    if option.required:
        meaning += " Required."
    return [code(flag), code(option.get_help_extra(context).get("default", "")), meaning]


def describe_command(name: str) -> Iterator[str]:
    command = main.get_command(click.Context(main), name)
    context = click.Context(command)
    yield f"### `crdhook {name}`"
    yield f"```text\ncrdhook {name} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield prose(inspect.cleandoc(command.help).replace("\b\n", ""))
    options = [option for option in command.params if isinstance(option, click.Option) and not option.hidden]
    yield table(["Flag", "Default", "Meaning"], *(describe_flag(option, context) for option in options))


def contents(commands: list[str]) -> str:
    rows = []
    for module in MODULES:
        links = [f"[`{name}`](#{module.replace('.', '')}{name.lower()})" for name in read(module).exports()]
        rows.append([code(module), ", ".join(links)])
    rows.append(["`crdhook.k8s`", "[Models of Kubernetes' own types](#crdhookk8s), such as `PodTemplateSpec`"])
    rows.append(["Commands", ", ".join(f"[`{name}`](#crdhook-{name})" for name in commands)])
    return table(["In", "Names"], *rows)


def render() -> str:
    commands = main.list_commands(click.Context(main))
    blocks = [HEAD, contents(commands)]
    for module in MODULES:
        blocks += describe_module(module)
    blocks += describe_kubernetes_models()
    blocks += ["## Commands", "Each takes `-h` or `--help`. `crdhook --version` prints the release."]
    for name in commands:
        blocks += describe_command(name)
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")

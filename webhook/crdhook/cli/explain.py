"""`crdhook explain`: what a conversion does to each field, and why."""

import json
from collections.abc import Iterator
from typing import Any

import click

from crdhook.app.loading import load_app
from crdhook.cli.inputs import Inputs, Manifest, paths_argument
from crdhook.cli.options import app_option, kinds_with
from crdhook.conversion.explain import Account, Effect, account_of
from crdhook.errors import CrdhookError
from crdhook.jsontree.paths import show
from crdhook.jsontree.values import MISSING, Object, describe, member
from crdhook.problems import counted, printable

FORMAT = 1
"""The version of the JSON output, for the scripts that read it."""
_LONGEST_VALUE = 60
_INDENT = " " * 14


@click.command("explain")
@paths_argument
@click.option("--to", "target", required=True, metavar="VERSION", help="The version to convert to: v1, or GROUP/v1.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
@app_option
def explain_command(paths: tuple[str, ...], target: str, output: str, app_location: str) -> None:
    """Show what a conversion does to each field, and which rule does it.

    Also shows what comes from the stash, what goes into it, and why an entry is dropped. Each PATH is a YAML or JSON
    file, a folder of them, or - for standard input. Other kinds are skipped. Long values are cut short, except in JSON.
    """
    app = load_app(app_location)
    inputs = Inputs(app)
    version = target.rpartition("/")[2]
    kinds = kinds_with(app, target)
    explained = []
    for manifest in inputs.manifests(paths):
        if manifest.kind in kinds:
            explained.append((manifest, account_of(manifest.kind.require_converter(), manifest.value, version)))
        elif manifest.kind and not manifest.kind.converter:
            manifest.warn(("apiVersion",), f"is skipped, since {manifest.kind.why_no_converter}")
        elif manifest.kind:
            manifest.warn(("apiVersion",), f"is skipped, since this kind has no version {target}")
    if inputs.errors:
        raise CrdhookError(f"{counted(inputs.errors, 'error')}; nothing was explained")
    if not explained:
        raise CrdhookError(printable(f"no object here can be converted to {target}; the app has {app.summary()}"))
    if output == "json":
        objects = [_as_json(manifest, version, account) for manifest, account in explained]
        text = json.dumps({"format": FORMAT, "objects": objects}, indent=2, ensure_ascii=False)
    else:
        text = "\n\n".join("\n".join(map(printable, _lines(*each, version))) for each in explained)
    click.echo(text.encode(errors="surrogateescape"))  # UTF-8, whatever the locale


def _lines(manifest: Manifest, account: Account, version: str) -> Iterator[str]:
    yield f"{describe(manifest.value)} ({manifest.document.source.name}:{manifest.line_of(())})"
    if not account.steps:
        yield f"  is in {version} already"
    for step in account.steps:
        yield f"  {step.source} to {step.target}" + ("" if step.effects else ": no field changes")
        for effect in step.effects:
            yield from _effect_lines(effect, show(effect.path))
    if account.dropped:
        yield "  gone from the stash"
    for effect in account.dropped:
        field = show(effect.path)
        if effect.version:
            field += f" of {effect.version}"
        yield from _effect_lines(effect, field)
    if account.hidden:
        yield f"  in the stash of the {version} object"
    for owner, values in account.hidden.items():
        for path, value in values.items():
            yield f"    {owner:9} {show(path)}: {_short(value)}"


def _effect_lines(effect: Effect, field: str) -> Iterator[str]:
    """Such as `changed   spec.ttl -> spec.seconds: "1m" -> 60`, and below that the reason and the rule."""
    if effect.new_path not in (None, effect.path):
        field += f" -> {show(effect.new_path or ())}"
    if effect.action == "changed":
        field += f": {_short(effect.before)} -> {_short(effect.after)}"
    elif effect.before is not MISSING:
        field += f": {_short(effect.before)}"
    elif effect.after is not MISSING:
        field += f": {_short(effect.after)}"
    yield f"    {effect.action:9} {field}"
    if effect.reason:
        yield f"{_INDENT}{effect.reason}"
    if effect.op:
        yield f"{_INDENT}{effect.op.rule} at {effect.op.place}"


def _short(value: Any) -> str:
    if value is MISSING:
        return "(absent)"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def _as_json(manifest: Manifest, version: str, account: Account) -> Object:
    steps = []
    for step in account.steps:
        steps.append({"from": step.source, "to": step.target, "fields": list(map(_effect_as_json, step.effects))})
    hidden = {}
    for owner, values in account.hidden.items():
        hidden[owner] = {show(path): value for path, value in values.items()}
    obj = manifest.value
    return {
        "file": manifest.document.source.name,
        "line": manifest.line_of(()),
        "kind": obj["kind"],
        "namespace": member(obj, "metadata", "namespace"),
        "name": member(obj, "metadata", "name"),
        "from": obj["apiVersion"].rpartition("/")[2],
        "to": version,
        "steps": steps,
        "dropped": list(map(_effect_as_json, account.dropped)),
        "hidden": hidden,
    }


def _effect_as_json(effect: Effect) -> Object:
    """A key is left out where there is nothing to say, since null is a value."""
    fields: Object = {"action": effect.action, "version": effect.version, "path": show(effect.path)}
    if effect.new_path not in (None, effect.path):
        fields["newPath"] = show(effect.new_path or ())
    if effect.before is not MISSING:
        fields["before"] = effect.before
    if effect.after is not MISSING:
        fields["after"] = effect.after
    if effect.reason:
        fields["reason"] = effect.reason
    if effect.op:
        fields["rule"] = {"text": effect.op.rule, "file": effect.op.place.short_file(), "line": effect.op.place.line}
    return fields

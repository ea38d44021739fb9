"""The drafts that are left in an app. They break no law, since the stash keeps what they hide."""

from collections.abc import Iterator

from crdhook.conversion.converter import Converter
from crdhook.jsontree.paths import show


def todos(converter: Converter) -> Iterator[str]:
    """One line for each, such as `spec.ttl is still a todo between v1 and v2: is it gone, or did it move?`."""
    for direction in converter.directions:
        if direction.up:
            versions = f"{direction.source.name} and {direction.target.name}"
            for todo in direction.todos:
                yield f"{show(todo.path)} is still a todo between {versions}: {todo.why}"

"""One kind three times over: with nothing to identify its list's items, by position, and by a key."""

from crdhook import Model, Resource, added, by_position, keyed_by


class OldStep(Model):
    name: str | None = None
    run: str | None = None


class NewStep(OldStep):
    token: str | None = None


class OldSpec(Model):
    steps: list[OldStep]


class NewSpec(Model):
    steps: list[NewStep]


class V1(Model):
    spec: OldSpec


class V2(Model):
    spec: NewSpec


def declare(kind, *identity):
    resource = Resource("lists.example.com", kind, {"v1": V1, "v2": V2}, storage="v2")
    resource.step("v1", "v2", *identity, added("spec.steps[*].token"))
    return resource


plain = declare("Plain")
placed = declare("Placed", by_position("spec.steps"))
keyed = declare("Keyed", keyed_by("spec.steps", "name"))

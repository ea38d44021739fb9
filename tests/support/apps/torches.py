"""An app at any release. TORCHES says which, as in `v1 v2* (v3) +color`: v2 is stored, and v3 is not served.

+color adds a field to every version, +check a check, and +fuses a second kind with two versions.
"""

import os

from pydantic import create_model

from crdhook import Problem, Resource, Version, added, removed, rename

GROUP = "releases.example.com"
WORDS = os.environ.get("TORCHES", "v1*").split()
SPECS = {
    "v1": {"watts": int, "legacy": str},
    "v2": {"power": int, "priority": int},
    "v3": {"output": int, "priority": int},
}
STATUS = {"v1": "state", "v2": "phase", "v3": "phase"}
UP_FROM_V1 = [rename("status.state", "status.phase"), removed("spec.legacy"), added("spec.priority")]
STEPS = {
    ("v1", "v2"): [rename("spec.watts", "spec.power"), *UP_FROM_V1],
    ("v1", "v3"): [rename("spec.watts", "spec.output"), *UP_FROM_V1],
    ("v2", "v3"): [rename("spec.power", "spec.output")],
}


def model(name, **fields):
    return create_model(name, **{field: (kind | None, None) for field, kind in fields.items()})


def declare(kind, plural, words):
    names = {word.strip("(*)"): word for word in words if not word.startswith("+")}
    color = {"color": str} if "+color" in words else {}
    versions = {}
    for name, word in names.items():
        spec, status = model("Spec", **SPECS[name], **color, note=str), model("Status", **{STATUS[name]: str})
        versions[name] = Version(model(kind, spec=spec, status=status), served="(" not in word)
    [storage] = [name for name, word in names.items() if "*" in word]
    resource = Resource(GROUP, kind, versions=versions, storage=storage, plural=plural)
    for step in zip(names, list(names)[1:], strict=False):
        resource.step(*step, *STEPS[step])
    if "+check" in words:

        @resource.check(storage)
        def polite(obj):
            if obj.spec and obj.spec.note == "rude":
                yield Problem("spec.note", "must be polite")

    return resource


torches = declare("Torch", "torches", WORDS)
if "+fuses" in WORDS:
    fuses = declare("Fuse", "fuses", ["v1", "v2*", "+check"])

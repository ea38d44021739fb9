"""An operator's own defaulting webhook, for the fleets that another app converts."""

import json
import tempfile
from pathlib import Path

from crdhook import Resource

from .fleets import fleet


def set_defaults(obj):
    obj["spec"].setdefault("replicas", 1)
    obj["spec"].setdefault("priority", 1)


def external(kind, storage):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "crd.json").write_text(json.dumps(fleet(kind, storage).crd()))
        resource = Resource.from_crd(path, conversion="external")
    resource.mutate("v2")(set_defaults)
    return resource


stored_old = external("OldFleet", "v1")
stored_new = external("NewFleet", "v2")

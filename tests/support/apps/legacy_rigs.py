"""The rigs as they are in the middle of a switch from a Go webhook whose hub is v3."""

from .rigs import GROUP, rig

LEGACY = f"go.{GROUP}/stash"


def switching(storage, *, write=True, hub="v3"):
    resource = rig(storage)
    resource.legacy_annotation(LEGACY, version=hub, write=write)
    return resource


stored_as_v1, stored_as_v3 = switching("v1"), switching("v3")

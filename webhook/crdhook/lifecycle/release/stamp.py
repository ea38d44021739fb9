"""The annotation in which the replicas say how far they have taken a CRD."""

import msgspec
from msgspec import Struct

from crdhook.cluster.rollout import Versions
from crdhook.jsontree.values import Object, encode, fingerprint, member

_KEY = "crdhook/release"


class Stamp(Struct, omit_defaults=True):
    release: str = ""
    """The digest of the CRD that the replicas were last working towards."""
    reached: str = ""
    """The fingerprint of the live spec when they got there, which shows a later edit."""
    kept: list[str] = []
    """Fields that the release lacks, and that stay because objects have values in them."""
    helm: list[str] = []
    """Helm releases that wrote objects in a version which this release ended, as `default/shop v1`."""

    def annotation(self) -> Object:
        return {_KEY: encode(self).decode()}

    def notices(self) -> list[str]:
        """What a person should know, though it holds nothing up."""
        notices = []
        if self.kept:
            notices.append(
                f"the app lacks {', '.join(self.kept)}, but objects have values there, so the CRD keeps the field. "
                "It goes once they are removed; to drop them all, apply `crdhook manifests --only crds`"
            )
        for entry in self.helm:
            name, version = entry.rsplit(" ", 1)
            notices.append(
                f"the Helm release {name} wrote objects as {version}, which is no longer served. If its last revision "
                f"still names {version}, its next upgrade fails: mend that revision with the plugin helm-mapkubeapis"
            )
        return notices


def read_stamp(crd: Object | None, release: str) -> Stamp:
    """The CRD's stamp if it is about this release, and else an empty one."""
    try:
        stamp = msgspec.json.decode(member(crd, "metadata", "annotations", _KEY) or "", type=Stamp)
    except msgspec.DecodeError:
        return Stamp(release)
    return stamp if stamp.release == release else Stamp(release)


def is_managed(crd: Object) -> bool:
    """Whether replicas have taken the CRD to a release, and nobody has changed it since."""
    text = member(crd, "metadata", "annotations", _KEY) or ""
    return spec_fingerprint(crd) in text


def spec_fingerprint(crd: Object) -> str:
    """Of all but the conversion stanza, whose caBundle changes by itself."""
    return fingerprint(crd["spec"] | {"conversion": None})


def has_reached(crd: Object | None, wished: Versions) -> bool:
    """Whether the CRD is as the release has it, and every object is stored in the storage version."""
    if crd is None or member(crd, "status", "storedVersions") != [wished.storage]:
        return False
    return read_stamp(crd, wished.digest).reached == spec_fingerprint(crd)

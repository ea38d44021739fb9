"""Decoding reviews. Unknown keys are ignored: the API server sends a dummy response, and adds fields over time."""

from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from crdhook.errors import CrdhookError
from crdhook.jsondata import Object

Body = bytes | bytearray

MOST_VALUES = 2_000_000
"""Decoded JSON takes up to 90 bytes a value. An object in etcd, at most 1.5 MiB, has fewer values than this."""

_Request = TypeVar("_Request")
_Object = TypeVar("_Object")


class Rejected(CrdhookError):
    """A request that is answered with an HTTP error in plain text, which the API server quotes to its client."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class ConversionRequest(Struct, Generic[_Object], gc=False):
    uid: str
    desired: str = msgspec.field(name="desiredAPIVersion")
    objects: _Object


class ConversionReview(Struct, Generic[_Request], rename="camel", gc=False):
    api_version: Literal["apiextensions.k8s.io/v1"]
    kind: Literal["ConversionReview"]
    request: _Request


class Named(Struct, gc=False):
    """A group, a version, and a kind or a resource."""

    group: str = ""
    version: str = ""
    kind: str = ""
    resource: str = ""


class User(Struct, gc=False):
    username: str = ""
    groups: tuple[str, ...] | None = None


class Options(Struct, rename="camel", gc=False):
    field_manager: str = ""


class AdmissionRequest(Struct, rename="camel", gc=False):
    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    kind: Named = msgspec.field(default_factory=Named)
    resource: Named = msgspec.field(default_factory=Named)
    request_resource: Named | None = None
    sub_resource: str = ""
    name: str = ""
    namespace: str = ""
    user_info: User = msgspec.field(default_factory=User)
    object: Object | None = None
    old_object: Object | None = None
    dry_run: bool | None = None
    options: Options | None = None


class AdmissionReview(Struct, rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: AdmissionRequest


UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

whole_objects = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[Object] | None]]).decode
shallow_objects = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[dict[str, Raw]] | None]]).decode
raw_objects = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[Raw] | None]]).decode
admission_review = msgspec.json.Decoder(AdmissionReview).decode


def rejection(error: Exception, expected: str) -> Rejected:
    if isinstance(error, RecursionError):
        return Rejected(400, "the body is nested too deeply")
    if isinstance(error, msgspec.ValidationError):
        return Rejected(400, f"the body is not a v1 {expected}: {str(error)[:200]}")
    return Rejected(400, f"the body is not JSON: {str(error)[:200]}")


def require_few_values(text: Any, limit: int = MOST_VALUES) -> None:
    """Bound what decoding will take, without decoding. Commas in strings count too, so this only overestimates."""
    if len(text) <= limit:
        return
    view, values = memoryview(text), 0
    # In slices, so that other threads get their turn.
    for start in range(0, len(view), 1 << 20):
        part = view[start : start + (1 << 20)].tobytes()
        values += len(part) - len(part.translate(None, b",[{"))
    if values > limit:
        raise Rejected(413, f"the body has more than {limit} JSON values in one piece, which no Kubernetes object has")

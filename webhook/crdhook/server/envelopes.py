"""Decoding reviews. Unknown keys are ignored: the API server sends a dummy response, and adds fields over time."""

from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from crdhook.errors import CrdhookError
from crdhook.jsontree.values import Object, outline

Body = bytes | memoryview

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


class UserInfo(Struct, gc=False):
    username: str = ""
    groups: tuple[str, ...] | None = None


class AdmissionEnvelope(Struct, Generic[_Object], rename="camel", gc=False):
    uid: str
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    kind: Named = msgspec.field(default_factory=Named)
    resource: Named = msgspec.field(default_factory=Named)
    request_resource: Named | None = None
    sub_resource: str = ""
    name: str = ""
    namespace: str = ""
    user_info: UserInfo = msgspec.field(default_factory=UserInfo)
    object: _Object | None = None
    old_object: _Object | None = None
    dry_run: bool | None = None
    options: dict[str, Any] | None = None


class AdmissionReview(Struct, Generic[_Object], rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: AdmissionEnvelope[_Object]


UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_decode_whole = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[Object] | None]]).decode
_decode_raw = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[dict[str, Raw]] | None]]).decode
_decode_admission = msgspec.json.Decoder(AdmissionReview[Object]).decode


def conversion_request(body: Body, *, raw: bool) -> ConversionRequest[list[Object] | None]:
    """With `raw`, the top-level fields of each object are left undecoded."""
    review: Any = _decode_raw(body) if raw else _decode_whole(body)
    request: ConversionRequest[list[Object] | None] = review.request
    return request


def admission_request(body: Body) -> AdmissionEnvelope[Object]:
    return _decode_admission(body).request


def outlined(body: Body) -> bytes:
    """The top of a review that is too deep to decode, which is enough to name its object."""
    top = outline(body)
    if not top:
        raise Rejected(400, "the body is nested too deeply")
    return top


def rejection(error: Exception, expected: str) -> Rejected:
    if isinstance(error, RecursionError):
        return Rejected(400, "the body is nested too deeply")
    if isinstance(error, msgspec.ValidationError):
        return Rejected(400, f"the body is not a v1 {expected}: {str(error)[:200]}")
    return Rejected(400, f"the body is not JSON: {str(error)[:200]}")

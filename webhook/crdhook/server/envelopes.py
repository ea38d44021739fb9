"""Decoding reviews. Unknown keys are ignored: the API server sends a dummy response, and adds fields over time."""

import sys
import time
from collections.abc import Collection
from itertools import count
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from crdhook.errors import CrdhookError
from crdhook.jsontree import nesting
from crdhook.jsontree.values import Object
from crdhook.server.tuning import HookedKey

Body = bytes | memoryview

MOST_VALUES = 2_000_000
"""Decoded JSON takes up to 90 bytes a value. An object in etcd, at most 1.5 MiB, has fewer values than this."""

_LONG_CONVERSION = 1 << 16
_LONG_ADMISSION = 1 << 20
"""Bodies above these sizes are decoded in turns with other threads."""
_LONG_FIELD_SECONDS = 0.02
_MOST_FIELDS = 500_000
"""Of all objects in a review together: 100,000 objects."""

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


class Options(Struct, rename="camel", gc=False):
    field_manager: str = ""


class AdmissionRequest(Struct, Generic[_Object], rename="camel", gc=False):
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
    options: Options | None = None


class AdmissionReview(Struct, Generic[_Object], rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: AdmissionRequest[_Object]


UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_decode_whole = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[Object] | None]]).decode
_decode_raw = msgspec.json.Decoder(ConversionReview[ConversionRequest[list[dict[str, Raw]] | None]]).decode
_decode_admission = msgspec.json.Decoder(AdmissionReview[Object]).decode
_RawObject = Annotated[dict[HookedKey, Raw], msgspec.Meta(min_length=1)]


def conversion_request(body: Body, *, raw: bool) -> ConversionRequest[list[Object] | None]:
    """With `raw`, the top-level fields of each object are left undecoded."""
    review: Any
    if not raw:
        review = _decode_whole(body)
    elif len(body) <= _LONG_CONVERSION:
        review = _decode_raw(body)
    else:
        review = _decode_in_turns(body, ConversionReview[ConversionRequest[list[_RawObject] | None]])
    request: ConversionRequest[list[Object] | None] = review.request
    return request


def admission_request(body: Body) -> AdmissionRequest[Object]:
    if len(body) <= _LONG_ADMISSION:
        return _decode_admission(body).request
    request: AdmissionRequest[Object] = _decode_in_turns(body, AdmissionReview[dict[HookedKey, Any]]).request
    return request


def _decode_in_turns(body: Body, review_type: Any) -> Any:
    """Decode with a call into Python for each top-level field of an object.

    That lets other threads run in the middle of a long decode, and bounds what the decode can allocate.
    """
    fields = count()
    last = time.monotonic()

    def key(_: type, text: str) -> str:
        nonlocal last
        if next(fields) > _MOST_FIELDS:
            raise Rejected(413, f"the objects have more than {_MOST_FIELDS} top-level fields between them")
        if time.monotonic() - last > _LONG_FIELD_SECONDS:
            time.sleep(_LONG_FIELD_SECONDS / 2)  # calls that waited for this field must not wait for the next one too
        last = time.monotonic()
        return sys.intern(text)

    return msgspec.json.decode(body, type=review_type, dec_hook=key)


def outline(body: Body) -> bytes:
    """The top of a review that is too deep to decode, which is enough to name its object."""
    top = nesting.outline(body)
    if not top:
        raise Rejected(400, "the body is nested too deeply")
    require_few_values((top,))
    return top


def rejection(error: Exception, expected: str) -> Rejected:
    if isinstance(error, RecursionError):
        return Rejected(400, "the body is nested too deeply")
    if isinstance(error, msgspec.ValidationError):
        return Rejected(400, f"the body is not a v1 {expected}: {str(error)[:200]}")
    return Rejected(400, f"the body is not JSON: {str(error)[:200]}")


def require_few_values(texts: Collection[Any]) -> None:
    """Bound what decoding will take, without decoding. Each value follows a comma or an opening bracket."""
    if sum(map(len, texts)) <= MOST_VALUES:
        return
    parts = (part for text in texts for part in nesting.outside_strings(text))
    if sum(len(part) - len(part.translate(None, b",[{")) for part in parts) > MOST_VALUES:
        raise Rejected(413, f"an object has more than {MOST_VALUES} JSON values, which is more than etcd can store")

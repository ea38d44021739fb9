"""A verdict as the bytes of an AdmissionReview."""

import base64
import re

from crdhook.admission.request import AdmissionResponse
from crdhook.jsontree.diff import json_patch
from crdhook.jsontree.values import Object, encode, member
from crdhook.problems import Cause
from crdhook.server.envelopes import AdmissionEnvelope
from crdhook.text import printable

MOST_CAUSES = 100
NOT_FOUND = "not-found"
"""The source of a denial for an object that has gone. `kubectl drain` takes its 404 to mean that it is done."""
_HEAD = b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":'
_LONGEST_MESSAGE = 2048


def encode_reply(request: AdmissionEnvelope[Object], kind: str, judged: Object, verdict: AdmissionResponse) -> bytes:
    """`judged` is the object that the verdict is about, and that any patch applies to."""
    response: Object = {"uid": request.uid, "allowed": not verdict.denials}
    if verdict.denials:
        name = request.name or str(member(judged, "metadata", "name") or "")
        response["status"] = _status(verdict.denials, request.resource.group, kind, name)
    elif verdict.object is not None:
        patch = encode(list(json_patch(judged, verdict.object)))
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
    if verdict.warnings:
        # The API server drops a warning that holds a line break or another control character.
        response["warnings"] = [_one_line(str(cause)) for cause in verdict.warnings[:MOST_CAUSES]]
    return b"%b%b}" % (_HEAD, encode(response))


def _status(denials: list[Cause], group: str, kind: str, name: str) -> Object:
    """kubectl prints the causes and hides the message; other clients do the reverse."""
    shown = denials[:MOST_CAUSES]
    if len(denials) > len(shown):
        shown.append(Cause((), f"and {len(denials) - len(shown)} more problems"))
    causes = [
        {"reason": "FieldValueInvalid", "field": _one_line(cause.field) or kind, "message": _one_line(cause.message)}
        for cause in shown
    ]
    code, reason = _code_and_reason(denials)
    return {
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "; ".join(_one_line(str(cause)) for cause in shown),
        "details": {"group": group, "kind": kind, "name": name, "causes": causes},
    }


def _code_and_reason(denials: list[Cause]) -> tuple[int, str]:
    if any(cause.unjudged for cause in denials):
        # On a 422, `kubectl apply --force` deletes the object, and a broken check would then refuse to create it again.
        return 500, "InternalError"
    if denials[0].source == NOT_FOUND:
        return 404, "NotFound"
    return 422, "Invalid"


def _one_line(text: str) -> str:
    """One line that cannot drive the terminal that kubectl prints it to."""
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[: _LONGEST_MESSAGE - 3]}..."
    return printable(re.sub(r"\s", " ", text))

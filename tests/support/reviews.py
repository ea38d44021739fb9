"""One AdmissionReview and its answer, for objects and callers that `Client` would not get as far as a webhook with."""

import base64
import json
from types import SimpleNamespace

import jsonpatch

from crdhook.app.loading import App
from crdhook.server.reviews import Reviews


def answering(resources, *arguments, **options):
    """`convert`, `validate` and `mutate` from bytes to bytes, in this process."""
    return Reviews(App(resources), *arguments, **options)


def review(resource, webhook, new, old=None, *, reader=None, modes=None, **request):
    """`webhook` is "validate" or "mutate", and `request` has further fields of the review's request."""
    group, _, version = new["apiVersion"].rpartition("/")
    request = {
        "uid": "1",
        "operation": "UPDATE" if old else "CREATE",
        "kind": {"group": group, "version": version, "kind": new["kind"]},
        "object": new,
        "oldObject": old,
        **request,
    }
    body = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    answer = getattr(answering([resource], reader=reader, modes=modes), webhook)
    response = json.loads(answer(body.encode()))["response"]
    status = response.get("status", {})
    causes = status.get("details", {}).get("causes", [])
    patch = json.loads(base64.b64decode(response["patch"])) if "patch" in response else []
    return SimpleNamespace(
        allowed=response["allowed"],
        code=status.get("code"),
        denials=[f"{cause['field']}: {cause['message']}".removeprefix(f"{new['kind']}: ") for cause in causes],
        warnings=response.get("warnings", []),
        patch=patch,
        object=jsonpatch.apply_patch(new, patch),
    )

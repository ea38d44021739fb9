"""Reviews, and HTTPS calls to a served app."""

import http.client
import json
import ssl
from contextlib import closing
from functools import cache

from crdhook.testing.control_plane import Server


def serve(app, folder, *flags):
    """`crdhook serve` with no cluster, for a `with` block."""
    return Server(app, folder, flags)


def conversion(*objects, to):
    request = {"uid": "u-1", "desiredAPIVersion": to, "objects": list(objects)}
    return json.dumps(
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request}
    ).encode()


def admission(obj, **more):
    group, version = obj["apiVersion"].split("/")
    kind = {"group": group, "version": version, "kind": obj["kind"]}
    request = {"uid": "u-1", "operation": "CREATE", "kind": kind, "object": obj, **more}
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


@cache
def trusting(ca_file):
    return ssl.create_default_context(cafile=ca_file)


def connect(server):
    return http.client.HTTPSConnection("127.0.0.1", server.port, context=trusting(server.ca_file), timeout=60)


def post(server, path, body, headers=None, method="POST"):
    with closing(connect(server)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


def answer(server, path, body):
    response = post(server, path, body)
    assert (response.status, response.getheader("Content-Type")) == (200, "application/json"), response.text
    return json.loads(response.text)["response"]

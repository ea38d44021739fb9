"""Call a server directly, verifying its certificate strictly."""

import http.client
import json
import socket
import ssl

from support.rig import job

REQUEST = {"uid": "1", "desiredAPIVersion": "ml.example.com/v1alpha1", "objects": [job("demo")]}
REVIEW = json.dumps({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": REQUEST}).encode()


def trusting(ca_file):
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def connect(server, ca_file, host="localhost"):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sock = trusting(ca_file).wrap_socket(plain, server_hostname=host)
    connection.auto_open = False
    return connection


def convert(server, ca_file, host="localhost"):
    connection = connect(server, ca_file, host)
    try:
        connection.request("POST", "/convert", REVIEW, {"Content-Type": "application/json"})
        return json.load(connection.getresponse())["response"]["convertedObjects"][0]
    finally:
        connection.close()

"""The Pipeline CRD on the test cluster, behind the Go webhook."""

import base64
import http.client
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import trustme
import yaml

from support.kube import CRDS, VALIDATING

GROUP = "batch.example.com"
NAME = f"pipelines.{GROUP}"
DATA = f"{GROUP}/conversion-data"


def crd(storage):
    found = yaml.safe_load(Path(__file__).with_name("crd.yaml").read_text())
    for version in found["spec"]["versions"]:
        version["storage"] = version["name"] == storage
    return found


class GoWebhook:
    def __init__(self, program, cluster, folder):
        self.cluster, self.authority = cluster, trustme.CA()
        self.authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "go.pem")
        self.process = subprocess.Popen([program, folder / "go.pem"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.process.poll() is None:
            self.process.communicate(timeout=30)

    def client_config(self, route):
        bundle = base64.b64encode(self.authority.cert_pem.bytes()).decode()
        return {"url": f"https://127.0.0.1:{self.port}/{route}", "caBundle": bundle}

    def install(self, storage):
        definition = crd(storage)
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": self.client_config("convert")}
        definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        self.cluster.request("POST", CRDS, definition)
        rule = {"apiGroups": [GROUP], "apiVersions": ["v2"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]}
        validator = {
            "name": f"go.{GROUP}",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": self.client_config("validate"),
            "rules": [rule],
        }
        self.cluster.request("POST", VALIDATING, {"metadata": {"name": "pipeline-operator"}, "webhooks": [validator]})
        self.cluster.settle(NAME)

    def conversions(self):
        """How many ConversionReviews it has answered."""
        context = ssl.create_default_context()
        self.authority.configure_trust(context)
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=30)) as connection:
            connection.request("GET", "/conversions")
            return int(connection.getresponse().read())

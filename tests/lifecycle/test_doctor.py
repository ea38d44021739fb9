"""Each fault that `crdhook doctor` knows, planted on a real API server.

The Services are headless or name localhost, so the API server dials nothing but loopback.
"""

import base64
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from support import wait_for
from support.kube import MUTATING, VALIDATING
from support.world import CRD, NAME, findings

DAY = timedelta(days=1)
HOST = "hook.default.svc"
CORE = "/api/v1/namespaces/default"


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture
def sick(world):
    """Puts the wiring back afterwards."""
    conversion = world.request("GET", CRD).body["spec"]["conversion"]
    saved = {path: world.request("GET", f"{path}/{NAME}").body["webhooks"] for path in (MUTATING, VALIDATING)}
    yield world
    world.request("PATCH", CRD, [{"op": "add", "path": "/spec/conversion", "value": conversion}], patch="json")
    for path, webhooks in saved.items():
        world.request("DELETE", f"{path}/{NAME}", check=False)
        world.request("POST", path, {"metadata": {"name": NAME}, "webhooks": webhooks})
    for path in ("services/hook", "endpoints/hook", "secrets/hook-tls", "secrets/issued"):
        world.request("DELETE", f"{CORE}/{path}", check=False)


def faults(world):
    report = world.report("doctor", code=1)
    assert all(each["fix"] for each in report["findings"] if each["level"] == "error")
    return findings(report)


def point(world, **config):
    change = {"op": "add", "path": "/spec/conversion/webhook/clientConfig", "value": config}
    world.request("PATCH", CRD, [change], patch="json")


def service(port=443, path="/convert"):
    return {"namespace": "default", "name": "hook", "port": port, "path": path}


@contextmanager
def presenting(certificate):
    """A loopback port that does handshakes and nothing more."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as plain, suppress(OSError):
                        context.wrap_socket(plain, server_side=True).close()

        (thread := threading.Thread(target=serve)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


@pytest.mark.long
def test_a_healthy_install_then_stale_versions(world):
    assert ("write", "v1alpha1") in findings(world.report("doctor"), "ok")
    world.apply("v1alpha1", "job", {"workerCount": 1})
    before, report = world.revision(), world.report("doctor")
    assert {each["level"] for each in report["findings"]} == {"ok"}
    assert {("read", "v1alpha1"), ("read", "v1beta1"), ("endpoint", "conversion")} <= set(findings(report, "ok"))
    assert world.revision() == before
    world.release(alpha="unserved")
    assert faults(world) == [("stored-versions", "storedVersions"), ("managed-fields", "deployer")]


def test_strategy_none_and_admission_rules(sick):
    sick.request("PATCH", CRD, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    path = f"{VALIDATING}/{NAME}"
    [webhook] = sick.request("GET", path).body["webhooks"]
    rules = [rule | {"apiVersions": ["v1beta1"]} for rule in webhook["rules"] if rule["resources"] != ["jobs/scale"]]
    sick.request("PATCH", path, {"webhooks": [webhook | {"rules": rules}]})
    sick.request("DELETE", f"{MUTATING}/{NAME}")
    said = {each["subject"]: each["message"] for each in sick.report("doctor", code=1)["findings"]}
    assert "strategy None" in said["conversion"]
    assert "is missing" in said["mutating webhook"]
    assert "CREATE, UPDATE of jobs in v1alpha1; UPDATE of jobs/scale in v1beta1" in said["validating webhook"]

    wild = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["jobs", "jobs/*"]}
    sick.request("PATCH", path, {"webhooks": [webhook | {"rules": [wild | {"apiGroups": rules[0]["apiGroups"]}]}]})
    assert faults(sick) == [("strategy", "conversion"), ("rules", "mutating webhook")]


def test_the_service_and_the_certificate_in_its_secret(sick):
    ca = trustme.CA()
    bundle = encoded(ca.cert_pem.bytes())
    point(sick, service=service(), caBundle=bundle)
    assert faults(sick) == [("service", "conversion")]

    spec = {"clusterIP": "None", "ports": [{"port": 443}]}
    sick.request("POST", f"{CORE}/services", {"metadata": {"name": "hook"}, "spec": spec})
    assert faults(sick) == [("endpoints", "conversion")]

    metadata = {"name": "hook", "labels": {"kubernetes.io/service-name": "hook"}}
    endpoints = {"metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"]}]}
    sick.request("POST", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", endpoints)
    point(sick, service=service(9443, "/validate"), caBundle=bundle)
    assert faults(sick) == [("port", "conversion"), ("route", "conversion")]

    point(sick, service=service(), caBundle=bundle)
    assert findings(sick.report("doctor"), "warning") == [("endpoint", "conversion")]

    def secret(name, certificate, **metadata):
        data = {"tls.crt": encoded(b"".join(each.bytes() for each in certificate.cert_chain_pems)), "tls.key": ""}
        body = {"metadata": {"name": name, **metadata}, "type": "kubernetes.io/tls", "data": data}
        sick.request("POST", f"{CORE}/secrets", body)

    secret("hook-tls", trustme.CA().issue_cert("other.default.svc"))
    assert faults(sick) == [("certificate-trust", "conversion"), ("certificate-names", "conversion")]
    secret("issued", ca.create_child_ca().issue_cert(HOST), annotations={"cert-manager.io/alt-names": HOST})
    assert ("endpoint", "conversion") in findings(sick.report("doctor"), "ok")


def test_certificates_seen_in_a_handshake(sick):
    ca, now = trustme.CA(), datetime.now(UTC)
    bundle = encoded(ca.cert_pem.bytes())
    spec = {"type": "ExternalName", "externalName": "localhost"}
    sick.request("POST", f"{CORE}/services", {"metadata": {"name": "hook"}, "spec": spec})
    for certificate, check in [
        (trustme.CA().issue_cert(HOST), "certificate-trust"),
        (ca.issue_cert(f"{HOST}.cluster.local", common_name=HOST), "certificate-names"),
        (ca.issue_cert(HOST, not_before=now - 80 * DAY, not_after=now + 3 * DAY), "certificate-expiry"),
        (ca.issue_cert(HOST, not_before=now - 80 * DAY, not_after=now - DAY), "certificate-expiry"),
        (ca.issue_cert(HOST, not_before=now + DAY), "certificate-expiry"),
    ]:
        with presenting(certificate) as port:
            point(sick, service=service(port), caBundle=bundle)
            assert faults(sick) == [(check, "conversion")]


def test_bundles_and_what_the_api_server_makes_of_them(sick):
    sick.apply("v1alpha1", "job", {"workerCount": 1})
    point(sick, url=f"{sick.server.url}/convert")
    change = {"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Cg=="}
    sick.request("PATCH", f"{MUTATING}/{NAME}", [change], patch="json")
    sick.cluster.settle()
    wait_for(lambda: sick.request("GET", sick.path("v1beta1", "job"), check=False).status == 500, "the new bundle")
    report = sick.report("doctor", code=1)
    expected = [
        ("ca-bundle", "conversion"),
        ("ca-bundle", "mutating webhook"),
        ("read", "v1beta1"),
        ("write", "v1alpha1"),
    ]
    assert findings(report) == expected
    said = [each["message"] for each in report["findings"] if each["level"] == "error"]
    assert "no caBundle" in said[0] and "placeholder" in said[1] and "unknown authority" in said[2]


def test_a_missing_crd(installed):
    (app := installed.folder / "absent.py").write_text(installed.app().read_text().replace('"life.', '"absent.'))
    assert findings(installed.report("doctor", app=app, code=1)) == [("crd", "CRD")]
    assert "is new" in installed.report("diff", app=app)["summary"]
    assert "has no CRD jobs.absent.example.com" in installed.run("migrate", "Job", app=app).stderr


def test_a_selector_that_matches_no_namespace_with_objects(sick):
    def select(**labels):
        for path in (MUTATING, VALIDATING):
            patch = [{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": {"matchLabels": labels}}]
            sick.request("PATCH", f"{path}/{NAME}", patch, patch="json")

    select(team="ml")
    sick.report("doctor")  # there are no objects yet
    sick.apply("v1alpha1", "a", {"workerCount": 1})
    report = sick.report("doctor", code=1)
    assert findings(report) == [("selector", "mutating webhook"), ("selector", "validating webhook")]
    assert "team=ml, which matches none of the namespaces that hold objects (default)" in str(report)
    select(**{"kubernetes.io/metadata.name": "default"})
    sick.report("doctor")

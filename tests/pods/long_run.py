"""100,000 calls across rolling restarts and a CA rotation. Its name keeps it out of CI: `make test-pods-long`."""

import base64

from cryptography import x509

from pods.test_pods import here, overlay  # noqa: F401  (a fixture)
from support import wait_for
from support.pods import client

CALLS = 100_000
RESTARTS = 5


def issuer():
    secret = client.find(f"/api/v1/namespaces/{here.name}/secrets/crdhook-tls") or {}
    chain = base64.b64decode(secret.get("data", {}).get("tls.crt", ""))
    leaves = x509.load_pem_x509_certificates(chain) if chain else []
    return leaves[0].issuer if leaves else None


def test_no_call_fails(overlay):  # noqa: F811
    first = issuer()
    with here.callers(pause=0) as calls:
        for restart in range(1, RESTARTS + 1):
            wait_for(lambda goal=CALLS * restart / (RESTARTS + 1): len(calls) >= goal, "more calls", 1800)
            if restart == 2:  # so that pods are replaced in the middle of the rotation
                here.kubectl("delete", "secret/crdhook-tls")
            old = here.pods()
            here.kubectl("rollout", "restart", "deployment/crdhook")
            here.await_two_ready_pods(other_than=old)
        wait_for(lambda: issuer() not in (None, first), "a leaf from the new CA", 300)
        wait_for(lambda: len(calls) >= CALLS, "the last calls", 1800)

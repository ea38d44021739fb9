"""cert-manager 1.5: three kinds, each a chain of four versions."""

import os
from pathlib import Path

from crdhook import Resource, rename, values

CRDS = Path(os.environ["CRDHOOK_CORPUS"], "cert-manager/crd")

certificate = Resource.from_crd(CRDS / "certificates.yaml")
certificate.step("v1alpha2", "v1alpha3", rename("spec.organization", "spec.subject.organizations"))
certificate.step(
    "v1alpha3",
    "v1beta1",
    rename("spec.keyAlgorithm", "spec.privateKey.algorithm"),
    rename("spec.keyEncoding", "spec.privateKey.encoding"),
    rename("spec.keySize", "spec.privateKey.size"),
    values("spec.privateKey.algorithm", {"rsa": "RSA", "ecdsa": "ECDSA"}),
    values("spec.privateKey.encoding", {"pkcs1": "PKCS1", "pkcs8": "PKCS8"}),
)
certificate.step("v1beta1", "v1", rename("spec.emailSANs", "spec.emailAddresses"), rename("spec.uriSANs", "spec.uris"))

request = Resource.from_crd(CRDS / "certificaterequests.yaml")
request.step("v1alpha2", "v1alpha3")
request.step("v1alpha3", "v1beta1", rename("spec.csr", "spec.request"))
request.step("v1beta1", "v1")

DNS = "spec.acme.solvers[*].dns01"
issuer = Resource.from_crd(CRDS / "issuers.yaml")
issuer.step("v1alpha2", "v1alpha3")
issuer.step(
    "v1alpha3",
    "v1beta1",
    rename(f"{DNS}.acmedns", f"{DNS}.acmeDNS"),
    rename(f"{DNS}.azuredns", f"{DNS}.azureDNS"),
    rename(f"{DNS}.clouddns", f"{DNS}.cloudDNS"),
)
issuer.step("v1beta1", "v1")

"""What changes when cert-manager issues the certificates."""

from crdhook.install.names import Service
from crdhook.install.slots import value
from crdhook.jsontree.values import Object

ENABLED = value("certManager.enabled")
FOLDER = "/certs"
MOUNT = {"name": "certs", "mountPath": FOLDER, "readOnly": True}


def volume(service: Service) -> Object:
    return {"name": "certs", "secret": {"secretName": _serving(service)}}


def certificates(service: Service) -> list[Object]:
    """A long-lived CA signs the serving certificate, so that a renewal changes no caBundle."""
    root, ca, serving = f"{service.name}-self-signed", f"{service.name}-ca", _serving(service)
    key = {"algorithm": "ECDSA", "size": 256}
    authority = {
        "isCA": True,
        "commonName": "crdhook CA",
        "duration": "87600h",
        "privateKey": key | {"rotationPolicy": "Never"},
        "secretName": ca,
        "issuerRef": {"kind": "Issuer", "name": root},
    }
    leaf = {
        "dnsNames": [service.host],
        "duration": "720h",
        "privateKey": key | {"rotationPolicy": "Always"},
        "secretName": serving,
        "issuerRef": {"kind": "Issuer", "name": ca},
    }
    parts: list[tuple[str, str, Object]] = [
        ("Issuer", root, {"selfSigned": {}}),
        ("Certificate", ca, authority),
        ("Issuer", ca, {"ca": {"secretName": ca}}),
        ("Certificate", serving, leaf),
    ]
    return [service.object("cert-manager.io/v1", kind, name, spec=spec) for kind, name, spec in parts]


def _serving(service: Service) -> str:
    return f"{service.name}-serving"

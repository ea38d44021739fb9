"""Reading the corpus, and the apps written for it."""

import re
from pathlib import Path

import yaml

from support.app_files import resources_of

APPS = Path(__file__).parent / "apps"
KINDS = {
    "Certificate": "cert_manager",
    "CertificateRequest": "cert_manager",
    "Issuer": "cert_manager",
    "CronJob": "cronjob",
    "AlertmanagerConfig": "alertmanager",
    "MachineHealthCheck": "cluster_api",
    "MachineDeployment": "cluster_api",
    "KubeadmConfigTemplate": "cluster_api",
}


def resource(kind):
    resources = resources_of(APPS / f"{KINDS[kind]}.py")
    return next(found for found in resources if found.crd()["spec"]["names"]["kind"] == kind)


def read(path, kind=None):
    """A file's objects, with Lists unpacked and ${PLACEHOLDERS} filled in."""
    documents = filter(None, yaml.safe_load_all(re.sub(r"\$\{\w+\}", "demo", path.read_text())))
    found = [obj for document in documents for obj in document.get("items", [document])]
    return [obj for obj in found if kind in (None, obj["kind"])]

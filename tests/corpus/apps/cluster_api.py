"""Cluster API 1.11: deep moves, durations as seconds, maps as lists, and two versions that are no longer served.

MachineDeployment and MachineHealthCheck are whole apps for taking over from its Go webhook. While the way back is still
needed, give their `legacy_annotation` write=True.
"""

import os
import re
from pathlib import Path

from crdhook import Resource, Unconvertible, added, function, map_to_list, removed, rename, transform
from crdhook.transforms import duration_to_seconds, seconds_to_duration

CRDS = Path(os.environ["CRDHOOK_CORPUS"], "cluster-api/crd")
CONVERSION_DATA = "cluster.x-k8s.io/conversion-data"
UNUSED_IN_REFERENCES = ("fieldPath", "resourceVersion", "uid")


def to_seconds(duration):
    if not 0 <= (count := duration_to_seconds(duration)) < 2**31:
        raise Unconvertible("must be from 0s to 68 years")
    return count


def seconds(old, new):
    return transform(old, up=to_seconds, down=seconds_to_duration, to=new)


def add_namespace(obj, reference):
    """A reference of v1beta2 is always to the object's own namespace. Controllers of v1beta1 expect to read that."""
    if "name" in reference and "namespace" in obj.get("metadata", {}):
        reference["namespace"] = obj["metadata"]["namespace"]


def drop_template_namespace(obj):
    obj.get("spec", {}).get("remediationTemplate", {}).pop("namespace", None)


def add_template_namespace(obj):
    add_namespace(obj, obj.get("spec", {}).get("remediationTemplate", {}))


health_check = Resource.from_crd(CRDS / "machinehealthchecks.yaml")
health_check.legacy_annotation(CONVERSION_DATA, version="v1beta2")
health_check.step("v1alpha3", "v1alpha4", added("spec.unhealthyRange"))
health_check.step("v1alpha4", "v1beta1", added("status.v1beta2"))
health_check.step(
    "v1beta1",
    "v1beta2",
    seconds("spec.nodeStartupTimeout", "spec.checks.nodeStartupTimeoutSeconds"),
    seconds("spec.unhealthyConditions[*].timeout", "spec.unhealthyConditions[*].timeoutSeconds"),
    rename("spec.unhealthyConditions", "spec.checks.unhealthyNodeConditions"),
    rename("spec.maxUnhealthy", "spec.remediation.triggerIf.unhealthyLessThanOrEqualTo"),
    rename("spec.unhealthyRange", "spec.remediation.triggerIf.unhealthyInRange"),
    removed(*(f"spec.remediationTemplate.{name}" for name in UNUSED_IN_REFERENCES)),
    function(
        up=drop_template_namespace,
        down=add_template_namespace,
        covers=["spec.remediationTemplate.namespace"],
        reads=["spec.remediationTemplate.name", "metadata.namespace"],
    ),
    rename("spec.remediationTemplate", "spec.remediation.templateRef"),
    # The two lists of conditions trade places.
    rename("status.conditions", "status.deprecated.v1beta1.conditions"),
    rename("status.v1beta2.conditions", "status.conditions"),
)

SPEC = "spec.template.spec"
CLUSTER, INIT, JOIN = (f"{SPEC}.{name}Configuration" for name in ("cluster", "init", "join"))
COMPONENTS = [f"{CLUSTER}.{name}" for name in ("apiServer", "controllerManager", "scheduler", "etcd.local")]
HEALTH_CHECK = "timeouts.controlPlaneComponentHealthCheckSeconds"
NEW_TIMEOUTS = ("discovery", "etcdAPICall", "kubeletHealthCheck", "kubernetesAPICall")


def both(*names):
    return [f"{part}.{name}" for part in (INIT, JOIN) for name in names]


template = Resource.from_crd(CRDS / "kubeadmconfigtemplates.yaml")
template.step(
    "v1alpha3",
    "v1alpha4",
    removed(f"{CLUSTER}.dns.type", f"{CLUSTER}.useHyperKubeImage"),
    added(*both("nodeRegistration.ignorePreflightErrors")),
)
template.step(
    "v1alpha4",
    "v1beta1",
    added("spec.template.metadata", f"{SPEC}.bootCommands", f"{SPEC}.ignition"),
    added(f"{SPEC}.files[*].append", f"{SPEC}.users[*].passwdFrom", f"{JOIN}.discovery.file.kubeConfig"),
    added(*(f"{component}.extraEnvs" for component in COMPONENTS)),
    added(*both("nodeRegistration.imagePullPolicy", "nodeRegistration.imagePullSerial", "patches", "skipPhases")),
)
template.step(
    "v1beta1",
    "v1beta2",
    removed(f"{SPEC}.useExperimentalRetryJoin", *both("apiVersion", "kind")),
    removed(
        *(f"{CLUSTER}.{name}" for name in ("apiVersion", "kind", "clusterName", "kubernetesVersion", "networking"))
    ),
    *(map_to_list(f"{component}.extraArgs") for component in COMPONENTS),
    *map(map_to_list, both("nodeRegistration.kubeletExtraArgs")),
    seconds(f"{INIT}.bootstrapTokens[*].ttl", f"{INIT}.bootstrapTokens[*].ttlSeconds"),
    seconds(f"{CLUSTER}.apiServer.timeoutForControlPlane", f"{INIT}.{HEALTH_CHECK}"),
    seconds(f"{JOIN}.discovery.timeout", f"{JOIN}.timeouts.tlsBootstrapSeconds"),
    added(f"{CLUSTER}.certificateValidityPeriodDays", f"{CLUSTER}.caCertificateValidityPeriodDays"),
    added(f"{JOIN}.{HEALTH_CHECK}", f"{INIT}.timeouts.tlsBootstrapSeconds"),
    added(*both(*(f"timeouts.{name}Seconds" for name in NEW_TIMEOUTS))),
)

MACHINE = "spec.template.spec"
REFERENCES = [f"{MACHINE}.infrastructureRef", f"{MACHINE}.bootstrap.configRef"]


def references(obj):
    machine = obj.get("spec", {}).get("template", {}).get("spec", {})
    return filter(None, (machine.get("infrastructureRef"), machine.get("bootstrap", {}).get("configRef")))


def to_groups(obj):
    """v1beta2 refers to an object by its group alone."""
    for reference in references(obj):
        reference.pop("namespace", None)
        if "apiVersion" in reference:
            group = reference.pop("apiVersion").rpartition("/")[0]
            if not re.fullmatch(r"[a-z0-9]+([-.][a-z0-9]+)*", group) or len(group) > 253:
                raise Unconvertible("must be GROUP/VERSION")
            reference["apiGroup"] = group


def to_versions(obj):
    """Cluster API looks the version up in the cluster. A rule may not, and the stash has the one that was written."""
    for reference in references(obj):
        add_namespace(obj, reference)
        if "apiGroup" in reference:
            reference["apiVersion"] = f"{reference.pop('apiGroup')}/v1beta1"


deployment = Resource.from_crd(CRDS / "machinedeployments.yaml")
deployment.legacy_annotation(CONVERSION_DATA, version="v1beta2")
deployment.step(
    "v1alpha3",
    "v1alpha4",
    removed(*(f"spec.template.metadata.{name}" for name in ("generateName", "name", "namespace", "ownerReferences"))),
    removed(f"{MACHINE}.bootstrap.data"),
    added("spec.strategy.rollingUpdate.deletePolicy", "status.conditions"),
)
deployment.step(
    "v1alpha4",
    "v1beta1",
    added("spec.machineNamingStrategy", "spec.rolloutAfter", "spec.strategy.remediation", "status.v1beta2"),
    added(*(f"{MACHINE}.{name}" for name in ("nodeDeletionTimeout", "nodeVolumeDetachTimeout", "readinessGates"))),
)
deployment.step(
    "v1beta1",
    "v1beta2",
    removed("spec.progressDeadlineSeconds", "spec.revisionHistoryLimit"),
    removed(*(f"{reference}.{name}" for reference in REFERENCES for name in UNUSED_IN_REFERENCES)),
    rename("spec.strategy.rollingUpdate.deletePolicy", "spec.deletion.order"),
    rename("spec.strategy.remediation", "spec.remediation"),
    rename("spec.strategy", "spec.rollout.strategy"),
    rename("spec.rolloutAfter", "spec.rollout.after"),
    rename("spec.machineNamingStrategy", "spec.machineNaming"),
    rename("spec.minReadySeconds", f"{MACHINE}.minReadySeconds"),
    *(
        seconds(f"{MACHINE}.node{name}Timeout", f"{MACHINE}.deletion.node{name}TimeoutSeconds")
        for name in ("Deletion", "Drain", "VolumeDetach")
    ),
    function(
        up=to_groups,
        down=to_versions,
        covers=[f"{reference}.{name}" for reference in REFERENCES for name in ("apiVersion", "apiGroup", "namespace")],
        reads=[*(f"{reference}.name" for reference in REFERENCES), "metadata.namespace"],
    ),
    *(
        rename(f"status.{name}", f"status.deprecated.v1beta1.{name}")
        for name in ("conditions", "availableReplicas", "readyReplicas", "unavailableReplicas", "updatedReplicas")
    ),
    *(
        rename(f"status.v1beta2.{name}", f"status.{name}")
        for name in ("conditions", "availableReplicas", "readyReplicas", "upToDateReplicas")
    ),
)

"""A sidecar injector: Pods with the label `example.com/logs=true` get a container that ships their log files."""

from collections.abc import Iterator

from crdhook import Builtin, Model, Problem
from crdhook.fields import ObjectMeta
from crdhook.k8s import Container, EmptyDirVolumeSource, EnvVar, PodSpec, Volume, VolumeMount

SIDECAR = "log-shipper"
IMAGE = "registry.example.com/log-shipper:1"
LOGS = VolumeMount(name="shipped-logs", mount_path="/var/log/app")


class Pod(Model):
    metadata: ObjectMeta
    spec: PodSpec


pods = Builtin("v1", "Pod", object_selector="example.com/logs=true", model=Pod)


@pods.mutate("v1")
def inject(pod: Pod) -> None:
    # It runs again if another webhook edits the Pod, so each step adds only what is missing.
    if all(volume.name != LOGS.name for volume in pod.spec.volumes):
        pod.spec.volumes.append(Volume(name=LOGS.name, empty_dir=EmptyDirVolumeSource()))
    for container in pod.spec.containers:
        if all(mount.mount_path != LOGS.mount_path for mount in container.volume_mounts):
            container.volume_mounts.append(LOGS)
    if all(container.name != SIDECAR for container in pod.spec.init_containers):
        # A Pod that a controller creates has no name yet.
        source = f"{pod.metadata.namespace}/{pod.metadata.name or pod.metadata.generate_name}"
        sidecar = Container(
            name=SIDECAR,
            image=IMAGE,
            restart_policy="Always",  # which makes an init container a sidecar
            env=[EnvVar(name="SOURCE", value=source)],
            volume_mounts=[LOGS],
        )
        pod.spec.init_containers.insert(0, sidecar)


@pods.check("v1", ratchet=["spec.containers[*].volumeMounts"])
def logs_reach_the_sidecar(pod: Pod) -> Iterator[Problem]:
    for index, container in enumerate(pod.spec.containers):
        for place, mount in enumerate(container.volume_mounts):
            if mount.mount_path == LOGS.mount_path and mount.name != LOGS.name:
                path = f"spec.containers[{index}].volumeMounts[{place}].mountPath"
                yield Problem(path, "is where the sidecar reads logs; mount this volume elsewhere")

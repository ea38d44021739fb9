"""Checks and mutators on built-in kinds of every sort, and nothing else."""

from crdhook import Builtin, Problem

pods = Builtin("v1", "Pod", object_selector="inject=true")
pods.immutable("v1", "metadata.labels.team", "metadata.annotations.owner", "spec.containers[*].image")


@pods.mutate("v1")
def inject(pod):
    if all(container["name"] != "proxy" for container in pod["spec"]["containers"]):
        variable = {"name": "NAMESPACE", "value": pod["metadata"]["namespace"]}
        pod["spec"]["containers"].append({"name": "proxy", "image": "ok/proxy", "env": [variable]})


@pods.mutate("v1")
def count_containers(pod):
    pod["metadata"]["labels"]["containers"] = str(len(pod["spec"]["containers"]))


@pods.check("v1", ratchet=True)
def registry(pod):
    for field in ("containers", "ephemeralContainers"):
        for index, container in enumerate(pod["spec"].get(field, ())):
            if not container["image"].startswith("ok/"):
                yield Problem(f"spec.{field}[{index}].image", "must come from ok/")


@pods.check("v1", on="DELETE")
def kept(pod, request):
    if "keep" in pod["metadata"]["labels"] and request.options.get("propagationPolicy") != "Orphan":
        yield Problem("", f"is to be kept, and this is a {request.operation} {request.subresource}")


tolerant = Builtin("batch/v1", "Job")


@tolerant.mutate("v1")
def tolerate(job):
    spec = job["spec"]["template"]["spec"]
    for key in ("spot", *job["metadata"].get("labels", {}).keys() & {"gpu"}):
        if all(toleration["key"] != key for toleration in spec.setdefault("tolerations", [])):
            spec["tolerations"].append({"key": key, "operator": "Exists"})


deployments = Builtin("apps/v1", "Deployment", object_selector="small")
deployments.immutable("v1", "metadata.annotations.owner")


@deployments.check("v1")
def few(deployment):
    if deployment["spec"].get("replicas", 1) > 3:
        yield Problem("spec.replicas", "must be at most 3")


autoscalers = Builtin("autoscaling/v2", "HorizontalPodAutoscaler")


@autoscalers.check("v2")
def headroom(autoscaler):
    for index, metric in enumerate(autoscaler["spec"].get("metrics", ())):
        if metric["resource"]["target"]["averageUtilization"] > 90:
            yield Problem(f"spec.metrics[{index}]", "leaves no headroom")


def not_bad(obj):
    if "bad" in obj["metadata"].get("labels", {}):
        yield Problem("metadata.labels.bad", "is bad")


namespaces = Builtin("v1", "Namespace")
nodes = Builtin("v1", "Node")
roles = Builtin("rbac.authorization.k8s.io/v1", "ClusterRole")
endpoints = Builtin("v1", "Endpoints", name="endpoints.example.com")
policies = Builtin("networking.k8s.io/v1", "NetworkPolicy", kube_system=True)
for each in (namespaces, nodes, roles, endpoints, policies):
    each.check("v1")(not_bad)

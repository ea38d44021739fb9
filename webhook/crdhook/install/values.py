"""What users may set in an install: the one schema of `manifests --values` and of the chart, with the defaults."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from crdhook import k8s
from crdhook.install.webhooks import Policy
from crdhook.jsontree.paths import Path
from crdhook.jsontree.values import Object, clone
from crdhook.models.translate import field_schema
from crdhook.problems import Cause
from crdhook.schema.objectmeta import LABEL_KEY, LABEL_VALUE
from crdhook.schema.structural import Schema
from crdhook.schema.validation import validate

_NOT_QUOTED = ("integer", "number", "boolean")
_DNS_LABEL = "^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$"
_TEXT: Object = {"type": "string"}
_TEXTS: Object = {"type": "object", "additionalProperties": _TEXT}
_LABEL_VALUE: Object = {"type": "string", "pattern": f"^{LABEL_VALUE}$"}
_LABELS: Object = {"type": "object", "additionalProperties": _LABEL_VALUE}
_RULES: Object = {"type": "array", "items": {"type": "object"}}


def _setting(schema: Object, default: Any, description: str) -> Object:
    return schema | {"default": default, "description": description}


def _fields(*required: str, **fields: Object) -> Object:
    """An object with these fields and no others. Its default is made of theirs."""
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    if default := {name: field["default"] for name, field in fields.items() if "default" in field}:
        schema["default"] = default
    if required:
        schema["required"] = list(required)
    return schema


def _group(description: str, **fields: Object) -> Object:
    return _fields(**fields) | {"description": description}


def _switch(default: bool) -> Object:
    return {"type": "boolean", "default": default}


def _kubernetes(annotation: Any) -> Object:
    return _strict(field_schema(annotation))


def _strict(node: Object) -> Object:
    """A CRD's schema as plain JSON Schema that refuses unknown fields."""
    if node.get("x-kubernetes-int-or-string"):
        # Unlike a custom resource, a pod takes `cpu: 0.5`.
        return {"anyOf": [_TEXT | {"pattern": node.get("pattern", "")}, {"type": "number"}]}
    strict: Object = {key: node[key] for key in ("type", "required") if key in node}
    if node.get("properties"):
        strict |= _fields(**{name: _strict(child) for name, child in node["properties"].items()})
    for key in ("items", "additionalProperties"):
        if key in node:
            strict[key] = _strict(node[key])
    return strict


_IMAGE = _fields(
    "repository",
    repository={"type": "string", "pattern": r"^([^\s@/]+/)*[^\s@:/]+$"},
    tag={"type": "string", "pattern": r"^[-\w.]*$"},
    digest={"type": "string", "pattern": r"^(\w+:\w+)?$"},
    pullPolicy={"enum": ["", "Always", "IfNotPresent", "Never"]},
)
_EXPRESSION = _fields(
    "key",
    "operator",
    key={"type": "string", "pattern": f"^{LABEL_KEY}$"},
    operator={"enum": ["In", "NotIn", "Exists", "DoesNotExist"]},
    values={"type": "array", "items": _LABEL_VALUE},
)

SCHEMA = _fields(
    "image",
    "failurePolicy",
    "timeoutSeconds",
    image=_setting(
        {"anyOf": [_IMAGE, {"type": "string", "pattern": r"^\S+$"}]},
        {"repository": "crdhook", "tag": "dev", "digest": "", "pullPolicy": ""},
        "The image built from the Dockerfile.",
    ),
    imagePullSecrets=_setting(_kubernetes(list[k8s.LocalObjectReference]), [], "As in a pod."),
    fullnameOverride=_setting(
        {"type": "string", "pattern": _DNS_LABEL, "maxLength": 53}, "", "The name of the Deployment and the Service."
    ),
    namespace=_group(
        "Where the server runs, and whether to create it. Helm itself creates the release's namespace.",
        name={"type": "string", "pattern": _DNS_LABEL, "maxLength": 63, "default": ""},
        create=_switch(True),
    ),
    crds=_group("Whether the CRDs are a part of this install. They are never deleted with it.", create=_switch(True)),
    replicas=_setting({"type": "integer", "minimum": 0}, 2, "How many pods. null leaves that to an autoscaler."),
    replicaCount={"type": "integer", "minimum": 0, "description": "The same as replicas, which it overrides."},
    resources=_setting(
        _kubernetes(k8s.ResourceRequirements),
        {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "There is no CPU limit, since throttling would add its pauses to every LIST.",
    ),
    nodeSelector=_setting(_LABELS, {}, "As in a pod."),
    tolerations=_setting(_kubernetes(list[k8s.Toleration]), [], "As in a pod."),
    affinity=_setting(_kubernetes(k8s.Affinity), {}, "A podAntiAffinity replaces the one that spreads over zones."),
    topologySpreadConstraints=_setting(
        _kubernetes(list[k8s.TopologySpreadConstraint]), [], "These replace the one that spreads over nodes."
    ),
    priorityClassName=_setting(_TEXT, "", "As in a pod."),
    commonLabels=_setting(_LABELS, {}, "For every object of the chart, and the pods. No selector uses them."),
    podLabels=_setting(_LABELS, {}, "app.kubernetes.io/name is the Service's selector, and cannot be changed."),
    podAnnotations=_setting(_TEXTS, {}, "As in a pod."),
    env=_setting(_kubernetes(list[k8s.EnvVar]), [], "As in a container."),
    volumes=_setting(_kubernetes(list[k8s.Volume]), [], "As in a pod."),
    volumeMounts=_setting(_kubernetes(list[k8s.VolumeMount]), [], "As in a container."),
    podSecurityContext=_setting(
        _kubernetes(k8s.PodSecurityContext),
        {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "The user is the image's, or the one that OpenShift assigns.",
    ),
    securityContext=_setting(
        _kubernetes(k8s.SecurityContext),
        {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True},
        "The container's. With the pod's, it meets the restricted Pod Security Standard.",
    ),
    checkModes=_setting(
        {"type": "object", "additionalProperties": {"enum": ["deny", "warn", "off", False]}},
        {},
        "deny, warn or off, by the name of a check.",
    ),
    failurePolicy=_setting(
        {"enum": ["Fail", "Ignore"]}, Policy.failure, "Ignore lets writes by unchecked and unguarded in an outage."
    ),
    timeoutSeconds=_setting({"type": "integer", "minimum": 1, "maximum": 30}, Policy.timeout, "Of an admission call."),
    namespaceSelector=_setting(
        _fields(matchLabels=_LABELS, matchExpressions={"type": "array", "items": _EXPRESSION}),
        {},
        "Admit only in these namespaces. Elsewhere the guard is off too.",
    ),
    monitoring=_group(
        "For the Prometheus Operator and Grafana's sidecar. The first switch turns on all three.",
        enabled=_switch(False),
        podMonitor=_fields(enabled=_switch(False)),
        alerts=_fields(enabled=_switch(False)),
        dashboard=_fields(enabled=_switch(False)),
        labels=_LABELS | {"default": {}},
    ),
    flowControl=_group("Give look-ups a priority level of their own in the API server.", enabled=_switch(True)),
    userRoles=_group("Add the app's own kinds to Kubernetes' roles view, edit and admin.", enabled=_switch(True)),
    certManager=_group("Have cert-manager issue the certificates.", enabled=_switch(False)),
    networkPolicy=_group(
        "Who may call the webhook and read the metrics (anyone, if empty), and what the pods may call.",
        enabled=_switch(False),
        webhookFrom=_RULES | {"default": []},
        metricsFrom=_RULES | {"default": []},
        egress=_RULES | {"default": [{}]},
    ),
    uninstallGuard=_group(
        "Have `helm uninstall` stop, and say what to run, while a CRD needs the server.", enabled=_switch(True)
    ),
    **{"global": {"type": "object", "description": "Unused. Helm passes it to every subchart."}},
)


def overlaid(base: Object, over: Object) -> Object:
    """One set of values over another, as Helm merges files: maps are merged, and all else is replaced."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = overlaid(base[key], value)
        merged[key] = value
    return merged


def with_defaults(given: Object) -> Object:
    """Complete values. As in Helm, a null removes a default."""
    defaults = clone(SCHEMA["default"])
    return _without_nulled(overlaid(defaults, given), defaults)


def _without_nulled(values: Object, defaults: Object) -> Object:
    kept = {}
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(defaults.get(key), dict):
            kept[key] = _without_nulled(value, defaults[key])
        elif value is not None or key not in defaults:
            kept[key] = value
    return kept


def faults(values: Object) -> Iterator[tuple[Path, str]]:
    """The path of each wrong value among complete values, with what is wrong and how to mend it."""
    for violation in validate(Schema(openapi=SCHEMA), values):
        for cause in violation.causes or [violation]:
            yield cause.path, _explained(cause)


def _explained(violation: Cause) -> str:
    if violation.reason == "FieldValueForbidden":
        known = list(_schema_at(violation.path[:-1])["properties"])
        if close := get_close_matches(str(violation.path[-1]), known, 1):
            return f"is not a known value; did you mean {close[0]}?"
        return f"is not a known value; use one of: {', '.join(known)}"
    if violation.path == ("image", "repository") and violation.reason == "FieldValueInvalid":
        return "must be an image's name with no tag or digest; those go in image.tag and image.digest"
    if violation.message.startswith(tuple(f"must be of type string, not {kind}" for kind in _NOT_QUOTED)):
        return f"{violation.message}; put it in quotes"
    return violation.message


def _schema_at(path: Path) -> Object:
    node = SCHEMA
    for segment in path:
        node = node["items"] if isinstance(segment, int) else node["properties"][segment]
        node = node.get("anyOf", [node])[0]
    return node

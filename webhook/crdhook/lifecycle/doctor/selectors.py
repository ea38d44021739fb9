"""Whether a webhook's namespaceSelector lets any of the kind's objects reach it."""

from collections.abc import Iterator

from crdhook.app.kind import Kind
from crdhook.cluster.client import METADATA_LIST, ApiClient, ApiError
from crdhook.cluster.paths import readable_version
from crdhook.errors import PermissionDenied
from crdhook.install.exemptions import NAME_LABEL
from crdhook.jsontree.values import Object
from crdhook.problems import Finding, Level
from crdhook.schema.crd import Crd
from crdhook.schema.selector import selects, show_selector

_SHOWN = 5


def namespace_labels(client: ApiClient) -> dict[str, Object]:
    """By the namespace's name. Empty without the permission to list them."""
    try:
        listed = client.request("GET", "/api/v1/namespaces", headers={"Accept": METADATA_LIST})["items"] or ()
    except ApiError as error:
        if not isinstance(error, PermissionDenied):
            raise
        return {}
    return {each["metadata"]["name"]: each["metadata"].get("labels", {}) for each in listed}


def selects_namespace(selector: Object, name: str, labels: dict[str, Object]) -> bool:
    """`labels` is from `namespace_labels`. A namespace that it lacks still has the label with its own name."""
    return selects(selector, labels.get(name) or {NAME_LABEL: name})


def check_selector(api: ApiClient, kind: Kind, live: Crd, webhook: Object, subject: str) -> Iterator[Finding]:
    """Nothing fails when a selector matches no namespace that is in use: checks and the guard are just never called."""
    selector = webhook["namespaceSelector"]
    if not (selector and live.namespaced and live.served) or _only_exempts(kind, selector):
        return
    labels = namespace_labels(api)
    if not labels:
        yield Finding("warning", "selector", subject, "has a namespaceSelector, and namespaces cannot be listed")
        return
    skipped = set()
    try:
        for page in api.pages(live, readable_version(live), metadata_only=True):
            skipped |= {obj["metadata"]["namespace"] for obj in page.items}
            if any(selects_namespace(selector, name, labels) for name in skipped):
                return
    except ApiError:
        return  # the checks of reads and writes report it
    if not skipped:
        return
    # Every cluster has pods and the like, and the namespace that a team means to check may simply be empty.
    level: Level = "warning" if not kind.crd.is_custom else "error"
    names = ", ".join(sorted(skipped)[:_SHOWN]) + (", ..." if len(skipped) > _SHOWN else "")
    what = "checks, mutators and the guard are" if kind.converter else "checks and mutators are"
    message = (
        f"has the namespaceSelector {show_selector(selector)}, which matches none of the namespaces that hold "
        f"objects ({names}), so {what} off for all of them"
    )
    yield Finding(level, "selector", subject, message, "label those namespaces, or correct --namespace-selector")


def _only_exempts(kind: Kind, selector: Object) -> bool:
    """Whether it is a built-in kind's, and does no more than leave some namespaces out, as all of those do."""
    operators = {expression["operator"] for expression in selector.get("matchExpressions", ())}
    return not kind.crd.is_custom and "matchLabels" not in selector and operators <= {"NotIn", "DoesNotExist"}

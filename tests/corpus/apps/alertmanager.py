"""prometheus-operator's AlertmanagerConfig: removals deep in lists, and two fields merged into one."""

import os
from pathlib import Path

from crdhook import Resource, removed, rename, transform

TOKEN = "httpConfig.bearerTokenSecret"
SECRETS = {
    "discord": [TOKEN],
    "email": ["authPassword", "authSecret"],
    "msteams": [TOKEN],
    "opsgenie": [TOKEN, "apiKey"],
    "pagerduty": [TOKEN, "routingKey", "serviceKey"],
    "pushover": [TOKEN, "token", "userKey"],
    "slack": [TOKEN, "apiURL"],
    "sns": [TOKEN],
    "telegram": [TOKEN, "botToken"],
    "victorops": [TOKEN, "apiKey"],
    "webex": [TOKEN],
    "webhook": [TOKEN, "urlSecret"],
    "wechat": [TOKEN, "apiSecret"],
}


def merge_regex(matcher):
    """`regex` is the older way to say `matchType`, which wins where both are set."""
    if (regex := matcher.pop("regex", None)) is not None:
        matcher.setdefault("matchType", "=~" if regex else "=")
    return matcher


def merge_in_routes(route):
    """Routes nest to any depth. A schema cannot say so, and lets a child route be anything."""
    for field, merge in (("matchers", merge_regex), ("routes", merge_in_routes)):
        children = route.get(field)
        for child in children if isinstance(children, list) else ():
            if isinstance(child, dict):
                merge(child)
    return route


def keep(value):
    """v1alpha1 has `matchType` too. The stash brings `regex` back for those who wrote it."""
    return value


config = Resource.from_crd(Path(os.environ["CRDHOOK_CORPUS"], "prometheus-operator/crd/alertmanagerconfigs.yaml"))
config.step(
    "v1alpha1",
    "v1beta1",
    rename("spec.muteTimeIntervals", "spec.timeIntervals"),
    removed("spec.receivers[*].opsgenieConfigs[*].updateAlerts"),
    removed(*(f"spec.receivers[*].{to}Configs[*].{secret}.optional" for to in SECRETS for secret in SECRETS[to])),
    transform("spec.inhibitRules[*].sourceMatch[*]", up=merge_regex, down=keep),
    transform("spec.inhibitRules[*].targetMatch[*]", up=merge_regex, down=keep),
    transform("spec.route", up=merge_in_routes, down=keep),
)

"""Whether every pod behind the Service is of one release, so that all of them know a kind that this one knows."""

import os


def is_rolling_out(pods: list[str]) -> bool:
    """Whether the Service's pods, Ready or not, belong to more than one ReplicaSet.

    A Deployment's pods are named DEPLOYMENT-HASH-SUFFIX, where HASH stands for the pod template. So their names tell,
    and it takes no permission to read pods.
    """
    own = os.environ.get("HOSTNAME", "")
    # This pod may not be listed yet. Its host name is its own name, unless it is set to something else.
    if any(_owner(_owner(pod)) == _owner(_owner(own)) != "" for pod in pods):
        pods = [*pods, own]
    return len({_owner(pod) for pod in pods}) > 1


def _owner(name: str) -> str:
    """`crdhook-5d9c7-x2k4p` gives its ReplicaSet, `crdhook-5d9c7`, and that gives its Deployment."""
    return name.rpartition("-")[0]

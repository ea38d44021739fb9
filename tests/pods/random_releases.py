"""Random releases, rollbacks and killed pods, under writers: `make test-pods-long`. SEED and ROUNDS vary it."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pods.installs import TOOLS, prepared
from support.torches import served

SEED = int(os.environ.get("SEED", "1"))
ROUNDS = int(os.environ.get("ROUNDS", "20"))


def next_release(dice, *earlier):
    """Any that leaves the writers a version."""
    while True:
        names = sorted(dice.sample(["v1", "v2", "v3"], dice.randint(1, 3)))
        storage = dice.choice(names)
        words = [f"{name}*" if name == storage else dice.choice([name, name, f"({name})"]) for name in names]
        release = " ".join(words + [word for word in ("+check", "+fuses") if dice.random() < 0.5] + ["+color"])
        if served(release, *earlier):
            return release


@contextmanager
def losing_pods(install, dice):
    """Deletes a pod now and then, the leader if there is one, but never the last that is Ready."""
    done, lost = threading.Event(), []
    lease = f"/apis/coordination.k8s.io/v1/namespaces/{install.namespace}/leases/{install.name}"

    def lose():
        while len(lost) < 2 and not done.wait(dice.uniform(2, 20)):
            pods = [pod for pod in install.here.pods().values() if "deletionTimestamp" not in pod["metadata"]]
            leader = (install.client.find(lease) or {}).get("spec", {}).get("holderIdentity")
            victim = next((pod for pod in pods if pod["metadata"]["uid"] == leader), dice.choice(pods))
            if any(is_ready(pod) for pod in pods if pod is not victim):
                lost.append("leader" if victim["metadata"]["uid"] == leader else "pod")
                with suppress(AssertionError):  # it has just gone by itself
                    install.here.kubectl("delete", "pod", victim["metadata"]["name"], "--wait=false")

    with ThreadPoolExecutor(1) as pool:
        losing = pool.submit(lose)
        try:
            yield lost
        finally:
            done.set()
        losing.result()


def is_ready(pod):
    return any(each["ready"] for each in pod["status"].get("containerStatuses", ()))


def test_no_call_fails_and_nothing_is_lost(tmp_path):
    dice = random.Random(SEED)
    with prepared(TOOLS[dice.choice(list(TOOLS))](f"crdhook-pod-test-random-{SEED}", tmp_path)) as install:
        install.release("v1* +color")
        for _ in range(ROUNDS):
            before, release = install.current, next_release(dice, install.current)
            regret_after = dice.choice([None, None, dice.uniform(0, 40)])
            with install.writers(before, release), losing_pods(install, random.Random(dice.random())) as lost:
                install.apply(release)
                if regret_after is not None:  # a rollback at any point of the release
                    threading.Event().wait(regret_after)
                    install.undo()
                install.wait()
            print(f"{type(install).__name__}: {release}; rolled back after {regret_after}; lost {lost}")
            install.verify(release if regret_after is None else before)

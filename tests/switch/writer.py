"""A client that edits Pipelines through both versions, and knows what each must hold."""

import threading

from support import wait_for
from support.kube import Api
from switch.go_webhook import GROUP


class Writer:
    """In a `with` block it keeps editing one object. Leaving the block asserts that every call and read was right."""

    def __init__(self, cluster):
        self.v1, self.v2 = (Api(cluster, f"{GROUP}/{version}", "Pipeline") for version in ("v1", "v2"))
        self.expected = {}
        self.rounds, self.failures = 0, []

    def __enter__(self):
        if "busy" not in self.expected:
            self.add("busy")
        self.done, self.thread = threading.Event(), threading.Thread(target=self._run)
        self.thread.start()
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self.verify()
        finally:
            self.done.set()
            self.thread.join()
        assert self.failures == [], self.failures

    def add(self, name):
        self.v2.create({}, name)
        self.edit(name, len(self.expected) * 3 + 1)

    def edit(self, name, number):
        """Hidden fields are set and removed through v2, and the rest is then changed through v1."""
        priority = number if number % 3 else None
        tasks = [{"name": f"{letter}{number}", "retries": number + index} for index, letter in enumerate("abc", 1)]
        self.v2.patch({"spec": {"priority": priority, "tasks": tasks}}, name=name)
        self.v2.patch({"status": {"epoch": number + 1}}, "/status", name=name)

        workers = number % 100 + 1
        edited = self.v1.get(name)
        edited["spec"] = {"workerCount": workers, "tasks": [{"name": f"c{number}"}, {"name": f"a{number}"}]}
        # As an update does, this sends back the annotations that it read. It cannot conflict with `migrate`.
        self.v1.patch(edited | {"metadata": {"annotations": edited["metadata"].get("annotations", {})}}, name=name)
        self.v1.patch([{"op": "add", "path": "/spec/tasks/-", "value": {"name": "z"}}], name=name)
        self.v1.patch({"status": {"phase": f"P{number}"}}, "/status", name=name)

        spec = {"workers": workers, "tasks": [tasks[2], tasks[0], {"name": "z"}]}
        if priority:
            spec["priority"] = priority
        self.expected[name] = {"spec": spec, "status": {"phase": f"P{number}", "epoch": number + 1}}
        self._compare(name)

    def verify(self):
        """Let the busy object be written twice more, and read all the others."""
        goal = self.rounds + 2
        wait_for(lambda: self.rounds >= goal, "the writer to write")
        assert self.failures == [], self.failures
        for name in self.expected.keys() - {"busy"}:
            self._compare(name)

    def _compare(self, name):
        found = self.v2.get(name)
        assert {"spec": found["spec"], "status": found["status"]} == self.expected[name], name

    def _run(self):
        while not self.done.wait(0.05):
            try:
                self.edit("busy", self.rounds)
            except Exception as error:
                self.failures.append(repr(error))
            self.rounds += 1

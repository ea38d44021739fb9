"""Checks and mutators in both versions of TrainJob, which the repository's own app converts."""

import json
import tempfile
from pathlib import Path

from conversions import trainjob
from crdhook import Problem, Resource

[_crd] = [value.crd() for value in vars(trainjob).values() if isinstance(value, Resource)]
with tempfile.TemporaryDirectory() as _folder:
    (_path := Path(_folder) / "crd.json").write_text(json.dumps(_crd))
    jobs = Resource.from_crd(_path, conversion="external")


@jobs.check("v1alpha1")
def few_workers(job):
    if job["spec"]["workerCount"] > 8:
        yield Problem("spec.workerCount", "must be at most 8")


@jobs.check("v1beta1")
def modest(job):
    if job["spec"].get("priority", 0) > 5:
        yield Problem("spec.priority", "must be at most 5")
    if job["spec"]["workerReplicas"] == 7:
        yield Problem("spec.workerReplicas", "must not be 7")


@jobs.mutate("v1beta1")
def label_size(job):
    job["metadata"].setdefault("labels", {})["workers"] = str(job["spec"]["workerReplicas"])

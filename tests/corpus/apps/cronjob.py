"""The CronJob of the kubebuilder book: v2 splits the schedule, a string, into an object."""

import os
from pathlib import Path

from crdhook import Resource, Unconvertible, transform

FIELDS = ("minute", "hour", "dayOfMonth", "month", "dayOfWeek")


def split(schedule):
    parts = schedule.split()
    if len(parts) != len(FIELDS):
        raise Unconvertible("must have five fields, such as */5 * * * *")
    return {name: part for name, part in zip(FIELDS, parts, strict=True) if part != "*"}


def join(schedule):
    parts = [schedule.get(name, "*") for name in FIELDS]
    if any(part.split() != [part] for part in parts):
        raise Unconvertible("each field must be one word")
    return " ".join(parts)


cronjob = Resource.from_crd(Path(os.environ["CRDHOOK_CORPUS"], "kubebuilder-cronjob/crd/cronjobs.yaml"))
cronjob.step("v1", "v2", transform("spec.schedule", up=split, down=join))

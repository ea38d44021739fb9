"""An app whose rules, checks and mutators tell which thread they run on."""

import asyncio
import gc
import json
import sys
import threading

from pydantic import BaseModel

from crdhook import Problem, Resource, added, transform


class OldSpec(BaseModel):
    thread: str | None = None
    text: str | None = None
    numbers: list[float] | None = None


class NewSpec(OldSpec):
    extra: str | None = None


class V1(BaseModel):
    spec: OldSpec


class V2(BaseModel):
    spec: NewSpec


def thread(_=None):
    return threading.current_thread().name


def tell(obj):
    for _ in range(1):  # how a check is written has no say in where it runs
        yield Problem("", thread())


def stamp(obj):
    obj.spec.text = thread()


def interpreter(obj):
    facts = {"collects": gc.isenabled(), "frozen": gc.get_freeze_count(), "thresholds": gc.get_threshold()}
    facts["switch"] = sys.getswitchinterval()
    if thread() == "MainThread":
        facts["loop"] = type(asyncio.get_running_loop()).__module__
    yield Problem("", json.dumps(facts))


def declare(kind, check, *, inline_check, inline_mutator=None):
    resource = Resource("example.com", kind, {"v1": V1, "v2": V2}, "v2")
    resource.step("v1", "v2", transform("spec.thread", up=thread, down=thread), added("spec.extra"))
    resource.check("v2", inline=inline_check)(check)
    if inline_mutator is not None:
        resource.mutate("v2", inline=inline_mutator)(stamp)
    return resource


thing = declare("Thing", tell, inline_check=True, inline_mutator=True)
slow_check = declare("SlowCheck", lambda obj: Problem("", thread()), inline_check=False, inline_mutator=True)
slow_mutator = declare("SlowMutator", tell, inline_check=True, inline_mutator=False)
gauge = declare("Gauge", interpreter, inline_check=True)

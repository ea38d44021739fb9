"""An app whose rules and checks get stuck, or exit, on request. Any other `act` just passes."""

import asyncio
import ctypes
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from crdhook import Resource, Version, function, transform
from crdhook.fields import Scale


class Spec(BaseModel):
    act: str | None = None
    script: str | None = None
    check: str | None = None
    text: str | None = None
    replicas: int | None = None
    free: dict[str, Any] | None = None


class Status(BaseModel):
    replicas: int | None = None


class Object(BaseModel):
    spec: Spec
    status: Status | None = None


def spin():
    while True:
        pass


def persist():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    while True:
        try:
            time.sleep(3600)
        except BaseException:
            continue


def recurse(_=None):
    sorted([1], key=recurse)


def throw(error):
    raise error


ACTS = {
    "spin": spin,
    "sleep": lambda: time.sleep(3600),
    "lock": lambda: threading.Event().wait(),
    "regex": lambda: re.fullmatch("(a+)+b", "a" * 80),
    "native": lambda: sum(range(1 << 62)),
    "hoard": lambda: [bytearray(b"x") * (1 << 20) for _ in range(2048)],
    "overreach": lambda: bytearray(1 << 60),
    "quit": lambda: os._exit(0),
    "crash": lambda: ctypes.string_at(0),
    "persist": persist,
    "recurse": recurse,
    "exit": lambda: sys.exit(3),
    "interrupt": lambda: throw(KeyboardInterrupt),
    "cancel": lambda: throw(asyncio.CancelledError),
}


def perform(act):
    if act in ACTS:
        ACTS[act]()
    elif act and act.startswith("/"):
        Path(act).read_text()  # a named pipe, which blocks in C until the test opens it
    return act


def script(obj):
    perform((obj.get("spec") or {}).get("script"))


def declare(kind, *rules):
    version = Version(Object, scale=Scale())
    resource = Resource("example.com", kind, {"v1": version, "v2": version}, "v2")
    resource.step("v1", "v2", transform("spec.act", up=perform, down=perform), *rules)
    return resource


thing = declare("Thing", function(script, script, covers=[]))
other = declare("Other", function(script, script, covers=[]))
plain = declare("Plain")


@thing.check("v2")
def sticky(obj):
    perform(obj.spec.check)
    if obj.spec.replicas == 13:
        spin()


@thing.check("v2", on="DELETE")
def on_delete(obj):
    perform(obj.spec.text)


@other.check("v2")
async def dreamy(obj):
    if obj.spec.check == "await":
        await asyncio.Event().wait()
    perform(obj.spec.check)

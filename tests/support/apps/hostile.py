"""An app whose checks and mutators misbehave on request."""

import asyncio
import time
from pathlib import Path

from pydantic import BaseModel

from crdhook import Problem, Resource, added
from crdhook.fields import ObjectMeta


class SpecV1(BaseModel):
    act: str | None = None
    text: str | None = None


class SpecV2(SpecV1):
    extra: int | None = None


class Status(BaseModel):
    phase: str | None = None


class V1(BaseModel):
    metadata: ObjectMeta
    spec: SpecV1
    status: Status | None = None


class V2(V1):
    spec: SpecV2


thing = Resource("example.com", "Thing", {"v1": V1, "v2": V2}, "v2")
thing.step("v1", "v2", added("spec.extra"))


def block(job):
    """Say that we have begun, then hold the thread until the test takes the file away."""
    (flag := Path(job.spec.text)).touch()
    while flag.exists():
        time.sleep(0.01)


@thing.check("v2", ratchet=True)
def moody(job):
    if job.spec.act == "raise":
        raise ValueError(job.spec.text)
    if job.spec.act == "block":
        block(job)
    if job.spec.act == "quote":
        yield Problem("spec.text", job.spec.text)
        yield Problem("spec.text", job.spec.text, warning=True)
    if job.spec.act == "extra":
        yield Problem("spec.extra", "is needed")


@thing.check("v2")
async def dreamy(job):
    if job.spec.act == "sleep":
        await asyncio.Event().wait()
    if job.spec.act == "block-async":
        block(job)


def oddly_named(job):
    if job.spec.act == "odd":
        yield Problem("spec.act", "is odd")


oddly_named.__name__ = 'a\tb\n"c"'
thing.check("v2")(oddly_named)


@thing.check("v2", on="STATUS")
def phase_owner(job, request):
    if job.status.phase == "Forbidden":
        yield Problem("status.phase", f"{request.user} may not set this through /{request.subresource}")


@thing.check("v2", on="DELETE")
def protected(job):
    if job.spec.act == "protect":
        yield Problem("spec.act", "protects it from deletion")


@thing.mutate("v2")
def stamp(job):
    if job.spec.act == "stamp":
        job.spec.extra = len(job.spec.text)

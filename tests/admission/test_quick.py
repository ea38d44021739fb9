"""Only code that cannot block may run on the event loop."""

import functools
import re
import time

import pytest
from pydantic import BaseModel, Field

from conversions.trainjob import V1beta1, trainjob
from crdhook import immutable
from crdhook.admission.quick import is_quick
from crdhook.resource import kind_of

LIMIT = 10


def fixed(job, old):
    yield from immutable(job, old, "spec.image")


def test_plain_comparisons_are_quick():
    assert all(check.quick for check in kind_of(trainjob).admission.checks)
    assert is_quick(fixed, V1beta1)
    assert is_quick(lambda obj, request: obj["spec"].get("size") > LIMIT and request.user, None)


def spins(job):
    while job:
        pass


def loops(job):
    for item in job.spec.env:
        yield item.name


def imports(job):
    from time import sleep

    sleep(1)


async def waits(job):
    await job


def closes_over(pause=time.sleep):
    return lambda job: pause(1)


@pytest.mark.parametrize(
    "function",
    [
        spins,
        loops,
        imports,
        waits,
        closes_over(),
        functools.partial(fixed, old=None),
        functools.wraps(fixed)(lambda job: time.sleep(1)),
        lambda job: spins(job),
        lambda job: open("file"),  # noqa: SIM115
        lambda job: re.match("(a+)+$", job.spec.image),
        lambda job: 10**job.spec.priority,
        lambda job: [a for a in job.spec.env for b in job.spec.env],
        lambda job: job.model_dump(),
        lambda job, pause=time.sleep: pause(1),
        lambda job: not_defined_yet(job),  # noqa: F821
    ],
)
def test_anything_else_is_not(function):
    assert not is_quick(function, V1beta1)


class WithMethod(BaseModel):
    def get(self):
        time.sleep(1)


class WithFactory(BaseModel):
    at: float = Field(default_factory=time.time)


@pytest.mark.parametrize("inner", [WithMethod, WithFactory])
def test_nor_is_a_model_with_code_of_its_own(inner):
    class Outer(BaseModel):
        spec: dict[str, list[inner]] | None = None

    assert not is_quick(lambda obj: obj.spec, Outer)

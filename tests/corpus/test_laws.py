"""The five laws for every real API. CRDHOOK_OBJECTS and CRDHOOK_SEED make the search longer or different."""

import os

import pytest

from conversions.trainjob import trainjob
from corpus.upstream import KINDS, resource
from crdhook.testing import assert_laws


@pytest.mark.long
@pytest.mark.parametrize("kind", ["TrainJob", *KINDS])
def test_the_laws_hold(kind):
    count, seed = int(os.environ.get("CRDHOOK_OBJECTS", 300)), int(os.environ.get("CRDHOOK_SEED", 0))
    assert_laws(trainjob if kind == "TrainJob" else resource(kind), count=count, seed=seed)

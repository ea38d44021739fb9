"""The warning of a slow rule. The clock is one that only the rules move."""

import pytest

from crdhook.check import findings

APP = """
from itertools import cycle
from crdhook import function, transform
from crdhook.check import findings
from support.shapes import step

delays = cycle([1, 1, 0])
def spend(value):
    findings.perf_counter.now += {cost}
    return value

made = step({{"a": str, "b": int}}, {{"a": str, "b": int}},
    transform("spec.a", up=spend, down=str),
    function(up=lambda obj: None, down={down}, covers=["spec.b"], reads=[]))
"""


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def warnings(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(findings, "perf_counter", Clock())

    def warnings(cost, down="lambda obj: None"):
        (tmp_path / "app.py").write_text(APP.format(cost=cost, down=down))
        done = run("check", "--app", "app.py", "--count", 5)
        assert done.exit_code == 0, done.output
        return [line for line in done.stdout.splitlines() if line.startswith("warning")]

    return warnings


def test_each_slow_rule_is_named_with_its_direction(warnings):
    transform, function = warnings(0.02, down="spend")
    assert transform == "warning: Thing: transform('spec.a') at app.py:13 takes 20 ms for one object from v1 to v2"
    assert function.endswith("at app.py:14 takes 20 ms for one object from v2 to v1")


def test_a_quick_rule_is_not(warnings):
    assert warnings(0.004) == []


def test_nor_is_one_that_was_only_held_up(warnings):
    assert warnings("next(delays)") == []


def test_samples_have_the_real_sizes(warnings, tmp_path):
    (tmp_path / "samples").mkdir()
    sample = f"{{apiVersion: example.com/v2, kind: Thing, metadata: {{name: a}}, spec: {{a: {'x' * 9000}}}}}"
    (tmp_path / "samples/big.yaml").write_text(sample)
    [warning] = warnings("len(str(value)) / 1e6")
    assert "takes 9 ms" in warning

"""The alerts and the dashboard, by Prometheus' own promtool."""

import json

import pytest
import yaml

from support import ROOT
from support.tools import tool

FOLDER = ROOT / "manifests" / "monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["spec"]
ALWAYS, NEVER, RISING = "1x70", "0x70", "0+1x70"


def slow(histogram, labels=""):
    return {f'{histogram}_bucket{labels} le="0.05"': NEVER, f'{histogram}_bucket{labels} le="5"': RISING} | {
        f'{histogram}_bucket{labels} le="+Inf"': RISING
    }


def certificate(expiry):
    return {
        "crdhook_certificate_start_timestamp_seconds": NEVER,
        "crdhook_certificate_expiry_timestamp_seconds": f"{expiry}x70",
    }


HEALTHY = {"up": ALWAYS, "crdhook_ready": ALWAYS, 'crdhook_conversions_total result="success"': RISING}
CASES = {
    "all is well": (HEALTHY | certificate(100_000), None),
    "one replica of two is unready": (HEALTHY | {'up pod="b"': ALWAYS, 'crdhook_ready pod="b"': NEVER}, None),
    "another install has trouble": (HEALTHY | {'crdhook_schema_drift job="other"': ALWAYS}, None),
    "all are up but unready": (HEALTHY | {"crdhook_ready": NEVER}, "CrdhookDown"),
    "none can be scraped": ({"up": NEVER}, "CrdhookDown"),
    "there is none": ({'up job="other"': ALWAYS, 'crdhook_ready job="other"': ALWAYS}, "CrdhookDown"),
    "unready in one namespace": (HEALTHY | {'crdhook_ready namespace="b"': NEVER}, "CrdhookDown"),
    "failure": (HEALTHY | {'crdhook_conversions_total result="failure"': RISING}, "CrdhookConversionsFail"),
    "429": (HEALTHY | {'crdhook_rejected_requests_total code="429"': RISING}, "CrdhookRejectsRequests"),
    "raised": (HEALTHY | {'crdhook_stash_events_total event="raised"': RISING}, "CrdhookRuleRaises"),
    "stuck": (HEALTHY | {'crdhook_workers state="stuck"': ALWAYS}, "CrdhookCallsStuck"),
    "slow conversion": (HEALTHY | slow("crdhook_conversion_latency_seconds"), "CrdhookConversionSlow"),
    "slow admission": (HEALTHY | slow("crd_operations_latency_seconds"), "CrdhookAdmissionSlow"),
    "overdue": (HEALTHY | certificate(4000), "CrdhookCertificateExpiring"),
    "errors": (HEALTHY | {"crdhook_wiring_errors_total": RISING}, "CrdhookWiringFails"),
    "fight": (HEALTHY | {"crdhook_wiring_conflicts_total": RISING}, "CrdhookWiringFight"),
    "blocked": (HEALTHY | {"crdhook_release_blocked": ALWAYS}, "CrdhookReleaseBlocked"),
    "pending": (HEALTHY | {"crdhook_release_pending": ALWAYS}, "CrdhookReleaseSlow"),
    "drift": (HEALTHY | {"crdhook_schema_drift": ALWAYS}, "CrdhookSchemaDrift"),
}


def series(text):
    name, *given = text.split()
    labels = {"job": '"crdhook"', "namespace": '"a"'} | dict(each.split("=") for each in given)
    return name + "{" + ",".join(f"{key}={value}" for key, value in labels.items()) + "}"


@pytest.mark.parametrize("case", CASES)
def test_exactly_the_right_alert_fires(tmp_path, case):
    samples, alert = CASES[case]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "65m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    inputs = [{"series": series(text), "values": values} for text, values in samples.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    (tmp_path / "rules.yaml").write_text(json.dumps(RULES))
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": [test]}))
    assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.yaml").stdout


def test_every_alert_has_a_case_and_a_row_in_the_manual():
    alerts = {rule["alert"] for rule in RULES["groups"][0]["rules"]}
    assert alerts == {alert for _, alert in CASES.values() if alert}
    assert [alert for alert in alerts if f"`{alert}`" not in (ROOT / "docs/operations.md").read_text()] == []


def test_the_queries_of_the_dashboard_parse(tmp_path):
    board = json.loads(yaml.safe_load((FOLDER / "dashboard.yaml").read_text())["data"]["crdhook.json"])
    queries = [target["expr"].replace("$__rate_interval", "5m") for p in board["panels"] for target in p["targets"]]
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert "12 rules found" in tool("promtool", "check", "rules", tmp_path / "rules.yaml").stdout

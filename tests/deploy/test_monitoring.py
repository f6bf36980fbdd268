import json
import re
from pathlib import Path

import pytest
import yaml

from streamproc.web.metrics import METRICS, OUTCOMES

ROOT = Path(__file__).parents[2]
(GROUP,) = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"]
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
QUERIES = {rule["alert"]: rule["expr"] for rule in GROUP["rules"]} | {
    f"{panel['title']} {target['refId']}": f"{target['expr']} {target.get('legendFormat', '')}"
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}
STANDARD = ("up", "process_cpu_seconds_total", "process_resident_memory_bytes", "process_start_time_seconds")
LABELS = {metric.name: metric.labels for metric in METRICS} | dict.fromkeys(STANDARD, ())


@pytest.mark.parametrize("title", QUERIES)
def test_a_query_names_only_metrics_labels_and_outcomes_that_a_worker_exports(title):
    query = QUERIES[title]
    metrics = set(re.findall(r"\b(?:streamproc_\w+|process_\w+|up)\b", query))
    assert metrics
    assert metrics <= LABELS.keys()
    groupings = re.findall(r"by \((.*?)\)", query) + re.findall(r"{{(\w+)}}", query)
    used = {*re.findall(r'(\w+)=~?"', query), *re.findall(r"\w+", " ".join(groupings))}
    assert used <= {"job", "instance"}.union(*(LABELS[metric] for metric in metrics))
    assert {*re.findall(r"\w+", " ".join(re.findall(r'outcome=~?"(.*?)"', query)))} <= {*OUTCOMES}


def test_every_alert_has_a_runbook_entry_and_a_test_in_which_it_fires():
    alerts = [rule["alert"] for rule in GROUP["rules"]]
    assert re.findall(r"^## (Streamproc\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == alerts
    tests = yaml.safe_load((ROOT / "deploy/prometheus/alerts_test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    assert fired == set(alerts)

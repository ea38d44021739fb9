"""A kopf operator that keeps a ConfigMap of settings for each PostgresCluster: `kopf run -A handlers.py`."""

from datetime import UTC, datetime
from typing import Any

import kopf
from kubernetes import client, config

import crdhook.kopf
from conversions import V2, StatusV2, postgres
from crdhook.fields import Condition
from crdhook.transforms import duration_to_seconds

crdhook.kopf.setup(postgres, "v2")


@kopf.on.startup()
def connect(memo: kopf.Memo, **_: Any) -> None:
    config.load_config()
    memo.core = client.CoreV1Api()


@kopf.on.create("postgresclusters.db.example.com")
@kopf.on.update("postgresclusters.db.example.com")
def reconcile(body: kopf.Body, patch: kopf.Patch, memo: kopf.Memo, **_: Any) -> None:
    db = postgres.parse(body, V2)
    name = f"{db.metadata.name}-settings"
    settings = {
        "max_connections": str(db.spec.max_connections),
        "max_wal_senders": str(db.spec.replicas - 1),
        "statement_timeout": f"{duration_to_seconds(db.spec.timeout or '0s')}s",
    }
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": settings}
    kopf.adopt(config_map)
    memo.core.patch_namespaced_config_map(
        name,
        db.metadata.namespace,
        config_map,
        field_manager="postgres-operator",
        force=True,
        _content_type="application/apply-patch+yaml",
    )

    now = datetime.now(UTC).replace(microsecond=0)
    ready = Condition(type="Ready", status="True", reason="Configured", message="", last_transition_time=now)
    conditions = (db.status and db.status.conditions) or [ready]
    status = StatusV2(observed_generation=db.metadata.generation, conditions=conditions, config_map=name)
    patch.status.update(postgres.dump(status))


@kopf.on.update("postgresclusters.db.example.com")
def report_scaling(old: kopf.BodyEssence, new: kopf.BodyEssence, logger: kopf.Logger, **_: Any) -> None:
    before, after = postgres.parse(old, V2).spec.replicas, postgres.parse(new, V2).spec.replicas
    if before != after:
        logger.info("Scaled from %d to %d replicas", before, after)

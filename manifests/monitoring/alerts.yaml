apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: monitoring
spec:
  groups:
  - name: crdhook
    rules:
    - alert: CrdhookDown
      expr: |
        max by (namespace) (crdhook_ready{job="crdhook"}) == 0
          or max by (namespace) (up{job="crdhook"}) == 0
          or absent(up{job="crdhook"})
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: No crdhook replica is ready. Reads that need conversion fail, and so do writes.
    - alert: CrdhookConversionsFail
      expr: sum by (namespace, resource) (increase(crdhook_conversions_total{job="crdhook",result="failure"}[5m])) > 0
      labels:
        severity: critical
      annotations:
        summary: Conversions of {{ $labels.resource }} fail. One such object fails every LIST; the log names it.
    - alert: CrdhookRejectsRequests
      expr: sum by (namespace, code) (rate(crdhook_rejected_requests_total{job="crdhook",code=~"413|429|500"}[5m])) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Reviews are answered with HTTP {{ $labels.code }}.
    - alert: CrdhookRuleRaises
      expr: sum by (namespace, resource) (increase(crdhook_stash_events_total{job="crdhook",event="raised"}[15m])) > 0
      labels:
        severity: warning
      annotations:
        summary: A conversion rule of {{ $labels.resource }} raises. The value is safe in the stash, but hidden.
    - alert: CrdhookCallsStuck
      expr: |
        sum by (namespace, resource) (crdhook_workers{job="crdhook",state="stuck"}) > 0
          or sum by (namespace, resource) (increase(crdhook_stuck_calls_total{job="crdhook"}[10m])) > 0
      labels:
        severity: warning
      annotations:
        summary: A rule, check or mutator of {{ $labels.resource }} does not return. The log has the object and the stack.
    - alert: CrdhookConversionSlow
      expr: histogram_quantile(0.99, sum by (namespace, le) (rate(crdhook_conversion_latency_seconds_bucket{job="crdhook"}[5m]))) > 0.05
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Conversions exceed Kubernetes' target of 50 ms at p99. A LIST waits for each object in turn.
    - alert: CrdhookAdmissionSlow
      expr: histogram_quantile(0.99, sum by (namespace, resource, le) (rate(crd_operations_latency_seconds_bucket{job="crdhook"}[5m]))) > 1
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: Admission of {{ $labels.resource }} takes over a second at p99.
    - alert: CrdhookCertificateExpiring
      expr: |
        crdhook_certificate_expiry_timestamp_seconds{job="crdhook"} - time()
          < (crdhook_certificate_expiry_timestamp_seconds{job="crdhook"} - crdhook_certificate_start_timestamp_seconds{job="crdhook"}) / 5
      for: 10m
      labels:
        severity: critical
      annotations:
        summary: The {{ $labels.certificate }} certificate of {{ $labels.pod }} is overdue for renewal.
    - alert: CrdhookWiringFails
      expr: rate(crdhook_wiring_errors_total{job="crdhook"}[5m]) > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.pod }} cannot renew certificates or repair the CRDs; its log says why.'
    - alert: CrdhookWiringFight
      expr: sum by (namespace, object) (increase(crdhook_wiring_conflicts_total{job="crdhook"}[10m])) > 0
      labels:
        severity: warning
      annotations:
        summary: Another writer keeps changing {{ $labels.object }}; the log names its field managers.
    - alert: CrdhookReleaseBlocked
      expr: max by (namespace) (crdhook_release_blocked{job="crdhook"}) == 1
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A release cannot go on by itself. `crdhook wait` says why, and how to go on.
    - alert: CrdhookReleaseSlow
      expr: max by (namespace) (crdhook_release_pending{job="crdhook"}) == 1
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: A release has been under way for an hour. `crdhook wait` says what holds it up.
    - alert: CrdhookSchemaDrift
      expr: max by (namespace, resource) (crdhook_schema_drift{job="crdhook"}) == 1
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: The app and the cluster disagree about {{ $labels.resource }}. Finish the upgrade, or roll it back.

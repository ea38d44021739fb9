apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: crdhook
  namespace: crdhook-system
  labels:
    app.kubernetes.io/name: crdhook
    app.kubernetes.io/component: monitoring
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: crdhook
  podMetricsEndpoints:
  - port: probes

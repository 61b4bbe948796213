# Each pod is scraped by itself: its page adds up its own replicas, and carries its engine's metrics.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: innerpond
spec:
  jobLabel: innerpond/part-of
  selector:
    matchLabels: {innerpond/part-of: innerpond, ray.io/node-type: worker}
  podMetricsEndpoints:
    - port: pond-metrics
      interval: 15s
      honorLabels: true  # or the operator's own `endpoint` label would replace ours

# The configuration for compose.yaml. Add hosted tiers here, and their keys to .env.
endpoints:
  local:
    engine: auto
    tier: small
serve:
  replicas: 2
  metrics_port: 9464
retention:
  days: 90

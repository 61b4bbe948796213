# Each alert has a line in docs/runbook.md.
groups:
  - name: innerpond
    rules:
      - alert: InnerPondDown
        expr: absent(innerpond_debates_capacity > 0)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No gateway replica is being scraped"}
      - alert: InnerPondStoreFailing
        expr: sum(rate(innerpond_debates_refused_total{reason="store_error"}[5m])) > 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Debates are refused because the store fails"}
      - alert: InnerPondDebatesFailing
        expr: sum(rate(innerpond_debates_total{outcome="failed"}[10m])) / sum(rate(innerpond_debates_total[10m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 5% of debates fail"}
      - alert: InnerPondDeadlinesMissed
        expr: sum(rate(innerpond_deadlines_missed_total[10m])) / sum(rate(innerpond_debates_total[10m])) > 0.02
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over 2% of debates have no whole answer by their deadline"}
      - alert: InnerPondOverloaded
        expr: sum(rate(innerpond_debates_refused_total{reason="overloaded"}[5m])) > 0.1
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The gateways are turning debates away"}
      - alert: InnerPondEndpointSick
        expr: max by (endpoint) (innerpond_breaker_open) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "An endpoint's breaker stays open"}
      - alert: InnerPondEngineDown
        expr: max by (endpoint) (innerpond_engine_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "No replica of a local engine answers"}
      - alert: InnerPondEngineSaturated
        expr: sum by (endpoint) (innerpond_queue_depth) > 10 or sum by (endpoint) (vllm:num_requests_waiting) > 10
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Calls queue for an endpoint"}
      - alert: InnerPondSpendHigh
        expr: sum(increase(innerpond_cost_usd_total[1h])) > 50
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Spending is above $50 an hour"}
      - alert: InnerPondQueueSlow
        expr: max(innerpond_queue_oldest_seconds) > 12 * 3600
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "A debate has been queued for over 12 hours"}
      - alert: InnerPondWebhooksLost
        expr: sum(increase(innerpond_webhooks_total{outcome="abandoned"}[1h])) > 0
        labels: {severity: ticket}
        annotations: {summary: "Webhooks were given up after a day of retries"}

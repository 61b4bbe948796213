# promtool test rules deploy/prometheus/alerts_test.yml
# Each alert fires in one case, and stays quiet in a near one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_capacity', values: 256x19 stale}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDown
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No gateway replica is being scraped"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_capacity', values: 256x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDown
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_refused_total{reason="store_error"}', values: 0+5x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondStoreFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Debates are refused because the store fails"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_refused_total{reason="store_error"}', values: 5x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondStoreFailing
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_total{outcome="failed"}', values: 0+1x40}
      - {series: 'innerpond_debates_total{outcome="completed"}', values: 0+9x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDebatesFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 5% of debates fail"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_total{outcome="failed"}', values: 0+1x40}
      - {series: 'innerpond_debates_total{outcome="completed"}', values: 0+99x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDebatesFailing
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_deadlines_missed_total', values: 0+1x40}
      - {series: 'innerpond_debates_total', values: 0+10x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDeadlinesMissed
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Over 2% of debates have no whole answer by their deadline"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_deadlines_missed_total', values: 0+1x40}
      - {series: 'innerpond_debates_total', values: 0+100x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondDeadlinesMissed
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_refused_total{reason="overloaded"}', values: 0+60x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondOverloaded
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The gateways are turning debates away"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_debates_refused_total{reason="overloaded"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondOverloaded
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_breaker_open{endpoint="deep"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEndpointSick
        exp_alerts:
          - exp_labels: {severity: ticket, endpoint: deep}
            exp_annotations: {summary: "An endpoint's breaker stays open"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_breaker_open{endpoint="deep"}', values: 0x27 1x12}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEndpointSick
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_engine_up{endpoint="qwen"}', values: 0x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEngineDown
        exp_alerts:
          - exp_labels: {severity: ticket, endpoint: qwen}
            exp_annotations: {summary: "No replica of a local engine answers"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_engine_up{endpoint="qwen",engine_id="a"}', values: 0x40}
      - {series: 'innerpond_engine_up{endpoint="qwen",engine_id="b"}', values: 1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEngineDown
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'vllm:num_requests_waiting{endpoint="qwen"}', values: 30x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEngineSaturated
        exp_alerts:
          - exp_labels: {severity: ticket, endpoint: qwen}
            exp_annotations: {summary: "Calls queue for an endpoint"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_queue_depth{endpoint="qwen"}', values: 2x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondEngineSaturated
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_cost_usd_total', values: 0+5x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondSpendHigh
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Spending is above $50 an hour"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_cost_usd_total', values: 0+0.5x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondSpendHigh
        exp_alerts: []
  - interval: 1m
    input_series:
      - {series: 'innerpond_queue_oldest_seconds', values: 43000+60x40}
      - {series: 'innerpond_webhooks_total{outcome="abandoned"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondQueueSlow
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A debate has been queued for over 12 hours"}
      - eval_time: 30m
        alertname: InnerPondWebhooksLost
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Webhooks were given up after a day of retries"}
  - interval: 1m
    input_series:
      - {series: 'innerpond_queue_oldest_seconds{instance="a"}', values: 30000+60x40}
      - {series: 'innerpond_queue_oldest_seconds{instance="b"}', values: 30000+60x40}
      - {series: 'innerpond_webhooks_total{outcome="failed"}', values: 0+1x40}
    alert_rule_test:
      - eval_time: 30m
        alertname: InnerPondQueueSlow
        exp_alerts: []
      - eval_time: 30m
        alertname: InnerPondWebhooksLost
        exp_alerts: []

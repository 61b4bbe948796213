endpoints:
  small:
    provider: openai-compatible
    base_url: http://127.0.0.1:9000/v1
    model: small
    tier: small
    price:
      input: 0
      output: 0
  medium:
    provider: openai-compatible
    base_url: http://127.0.0.1:9000/v1
    model: medium
    tier: medium
    price:
      input: 0.15
      output: 0.6
  large:
    provider: openai-compatible
    base_url: http://127.0.0.1:9000/v1
    model: large
    tier: large
    price:
      input: 2.5
      output: 10
memory:
  lexical_only: true
  expiry_days: 36500
panels:
- duo.yaml
serve:
  lease_s: 1

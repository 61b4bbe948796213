# For a running Ray cluster: serve deploy deploy/serve.yaml
# Every node needs InnerPond installed, and INNERPOND_STORE and the providers' keys in its environment.
proxy_location: EveryNode
http_options: {host: 0.0.0.0, port: 8000}
logging_config: {log_level: WARNING, enable_access_log: false}
applications:
  - name: innerpond
    route_prefix: /
    import_path: innerpond_serving.cluster:gateway
    args:  # an InnerPond configuration
      endpoints:
        qwen: &qwen
          engine: vllm
          model: Qwen/Qwen2.5-7B-Instruct
          tier: small
          replicas: 4  # the most; keep it equal to max_replicas below
        quick: {provider: openai, model: gpt-6-luna, tier: medium}
        deep: {provider: anthropic, model: claude-sonnet-5-5, tier: large}
      serve: {metrics_port: 9464, drain_s: 300}
      retention: {days: 90}
    deployments:
      - name: gateway
        num_replicas: auto
        autoscaling_config:
          min_replicas: 2
          max_replicas: 8
          target_ongoing_requests: 100  # the policy counts background and queued debates as requests
          policy: {policy_function: "innerpond_serving.cluster:gateway_policy"}
        ray_actor_options: {num_cpus: 1}

  - name: engine-qwen  # "engine-" and the endpoint's name
    route_prefix: null
    import_path: innerpond_serving.cluster:engine
    args: {name: qwen, endpoint: *qwen, metrics_port: 9464}
    deployments:
      - name: engine
        num_replicas: auto
        # A request here is a whole debate that uses the engine.
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 128, downscale_delay_s: 900}

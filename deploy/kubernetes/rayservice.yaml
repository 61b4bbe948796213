# Needs KubeRay 1.6 or newer, and the Secret `innerpond`; see docs/deploy.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: innerpond
spec:
  rayClusterDeletionDelaySeconds: 330  # after an upgrade, the old cluster finishes its streams
  serveConfigV2: |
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
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # no replicas here
      template:
        metadata:
          labels: {innerpond/part-of: innerpond}
        spec:
          terminationGracePeriodSeconds: 330  # above serve.drain_s
          securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
          containers:
            - name: head
              image: innerpond:0.1.0-cpu
              envFrom: [{secretRef: {name: innerpond}}]
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
                - {name: pond-metrics, containerPort: 9464}
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
    workerGroupSpecs:
      - groupName: gateway
        replicas: 2
        minReplicas: 2
        maxReplicas: 8
        rayStartParams: {num-cpus: "1"}  # one replica, and a core for Serve's proxy
        template:
          metadata:
            labels: {innerpond/part-of: innerpond}
          spec:
            terminationGracePeriodSeconds: 330  # above serve.drain_s
            securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
            containers:
              - name: gateway
                image: innerpond:0.1.0-cpu
                envFrom: [{secretRef: {name: innerpond}}]
                env:  # on SIGTERM, Ray lets Serve move its replicas away for this long
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "320"}
                ports:
                  - {name: serve, containerPort: 8000}
                  - {name: pond-metrics, containerPort: 9464}
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                resources:
                  requests: {cpu: "2", memory: 3Gi}
                  limits: {cpu: "2", memory: 3Gi}
                livenessProbe:  # Ray and Serve. It waits longer than a replica may take to drain
                  exec: {command: [python, -m, innerpond_serving.hosting.liveness, gateway]}
                  initialDelaySeconds: 30
                  periodSeconds: 30
                  timeoutSeconds: 20
                  failureThreshold: 12
                readinessProbe:  # Serve's proxy, which fails this while its node drains
                  httpGet: {path: /-/healthz, port: 8000}
                  periodSeconds: 5
                  failureThreshold: 2
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {num-cpus: "0"}  # only an engine, so that an idle GPU node can be given back
        template:
          metadata:
            labels: {innerpond/part-of: innerpond}
          spec:
            terminationGracePeriodSeconds: 330  # above serve.drain_s
            securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: engine
                image: innerpond:0.1.0-gpu
                envFrom: [{secretRef: {name: innerpond}}]
                env:  # on SIGTERM, Ray lets Serve move its replicas away for this long
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "320"}
                ports:
                  - {name: serve, containerPort: 8000}
                  - {name: pond-metrics, containerPort: 9464}
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                resources:
                  requests: {cpu: "6", memory: 32Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 32Gi, nvidia.com/gpu: "1"}
                livenessProbe:  # Ray and Serve. It waits longer than a replica may take to drain
                  exec: {command: [python, -m, innerpond_serving.hosting.liveness, engine]}
                  initialDelaySeconds: 30
                  periodSeconds: 30
                  timeoutSeconds: 20
                  failureThreshold: 12
                readinessProbe:  # Serve's proxy, which fails this while its node drains
                  httpGet: {path: /-/healthz, port: 8000}
                  periodSeconds: 5
                  failureThreshold: 2
                volumeMounts:
                  - {name: models, mountPath: /models}
                  - {name: shared-memory, mountPath: /dev/shm}
            volumes:
              - {name: models, persistentVolumeClaim: {claimName: innerpond-models}}
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 8Gi}}

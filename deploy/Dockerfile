# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t innerpond:0.1.0-cpu .
#   docker build -f deploy/Dockerfile --target gpu -t innerpond:0.1.0-gpu .
# Both have one base, because all nodes of a Ray cluster must run the same Python.
ARG BASE=python:3.12.11-slim-bookworm
FROM $BASE AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/*
# Ray probes cloud metadata addresses as it starts, unless its home holds this file.
RUN useradd --uid 10001 --create-home innerpond \
    && echo '{}' > /home/innerpond/ray_bootstrap_config.yaml \
    && install -d -o innerpond /data /models
ENV INNERPOND_HOME=/data HF_HOME=/models RAY_USAGE_STATS_ENABLED=0
# These keep a loaded gateway quick: no lowered priority, no hops between threads, and less for the collector.
ENV RAY_worker_niceness=0 \
    RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD=0 \
    RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP=0 \
    RAY_SERVE_FREEZE_GC_ON_STARTUP=1
# On a busy node Serve's proxy needs more than the usual 5 s to start, and would be killed again and again.
ENV RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S=60
WORKDIR /data
EXPOSE 8000 9464
HEALTHCHECK --start-period=30m CMD ["wget", "-qO-", "http://127.0.0.1:8000/readyz"]
CMD ["innerpond", "serve", "--host", "0.0.0.0"]

FROM base AS cpu
RUN --mount=target=/src pip install --constraint /src/constraints.txt "/src[otel]"
USER 10001

FROM base AS gpu
# vLLM compiles kernels at run time. It gets its own environment, so that Ray's is the same on every node.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && python -m venv /opt/vllm
RUN --mount=target=/src /opt/vllm/bin/pip install --constraint /src/constraints-gpu.txt vllm
ENV PATH=$PATH:/opt/vllm/bin NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=target=/src pip install --constraint /src/constraints.txt "/src[otel]"
USER 10001

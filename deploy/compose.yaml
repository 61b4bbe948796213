# One machine: InnerPond, PostgreSQL, Prometheus and Grafana. Secrets come from .env; see docs/deploy.md.
services:
  innerpond:
    image: innerpond:0.1.0-cpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    init: true
    restart: unless-stopped
    env_file: .env
    environment:
      INNERPOND_CONFIG: /etc/innerpond.yaml
      INNERPOND_API_KEY: ${INNERPOND_API_KEY:?set it in .env}
      INNERPOND_STORE: postgresql://innerpond@postgres/innerpond
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - ./innerpond.yaml:/etc/innerpond.yaml:ro
      - data:/data
      - models:/models
    shm_size: 8gb
    stop_grace_period: 330s  # above serve.drain_s
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: innerpond
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, innerpond]
      interval: 5s
      retries: 12

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes: {data: {}, models: {}, postgres: {}, prometheus: {}, grafana: {}}

# docker compose -f compose.yaml -f compose.gpu.yaml up --build
services:
  innerpond:
    image: innerpond:0.1.0-gpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

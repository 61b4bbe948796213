apiVersion: 1
providers:
  - name: InnerPond
    folder: InnerPond
    type: file
    options: {path: /etc/grafana/dashboards}

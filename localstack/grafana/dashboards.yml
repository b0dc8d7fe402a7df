apiVersion: 1
providers:
  - name: Firn
    type: file
    options: { path: /etc/grafana/dashboards }

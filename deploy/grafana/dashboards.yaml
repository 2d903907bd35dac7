apiVersion: 1
providers:
  - name: resdec
    type: file
    options:
      path: /etc/grafana/dashboards

apiVersion: 1
providers:
  - {name: passerby, folder: passerby, type: file, options: {path: /etc/grafana/dashboards}}

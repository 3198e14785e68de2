apiVersion: 1
providers:
  - name: lakesink
    type: file
    options: {path: /etc/dashboards}

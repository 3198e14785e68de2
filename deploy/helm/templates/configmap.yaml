apiVersion: v1
kind: ConfigMap
metadata: {{- include "lakesink.metadata" (dict "root" .) | nindent 2 }}
data:
  lakesink.yaml: |
    {{- include "lakesink.config" . | nindent 4 }}

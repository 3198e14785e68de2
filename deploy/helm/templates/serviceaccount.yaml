{{- if .Values.serviceAccount.create -}}
{{- $name := include "lakesink.serviceAccount" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lakesink.metadata" (dict "root" . "name" $name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
{{- end }}

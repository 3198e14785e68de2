{{- $name := include "lakesink.name" . }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "lakesink.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "lakesink.selector" . | nindent 6 }}
  endpoints:
    - port: api
      path: /metrics
      scheme: {{ include "lakesink.scheme" . }}
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.api.existingSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: {{ quote $.Values.api.tokenKey }}}
      {{- end }}
      {{- if .Values.api.tlsSecret }}
      {{- $serverName := print $name "." .Release.Namespace ".svc" }}
      tlsConfig: {{- mergeOverwrite (dict "serverName" $serverName) .Values.serviceMonitor.tlsConfig | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- /* The operator names a job after its Service. */}}
{{- $thisRelease := printf "job=%q, namespace=%q" $name .Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "lakesink.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yml" | replace `job="lakesink"` $thisRelease | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lakesink.metadata" (dict "root" . "name" (print $name "-dashboard") "labels" .Values.dashboard.labels) | nindent 2 }}
data:
  lakesink.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}

{{- define "lakesink.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-lakesink") (contains "lakesink" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "lakesink.selector" -}}
app.kubernetes.io/name: lakesink
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The metadata of an object. It takes the root, and may take more labels and annotations. */}}
{{- define "lakesink.metadata" -}}
name: {{ .name | default (include "lakesink.name" .root) | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "lakesink.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  helm.sh/chart: {{ print .root.Chart.Name "-" .root.Chart.Version | replace "+" "_" }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "lakesink.scheme" -}}
{{- if .Values.api.tlsSecret }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "lakesink.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "lakesink.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "lakesink.resources" -}}
{{- $memory := printf "%dMi" (add (mul .Values.bufferMiB 2) 128) -}}
{{- $sized := dict "requests" (dict "memory" $memory "ephemeral-storage" .Values.spool.sizeLimit) "limits" (dict "memory" $memory) -}}
{{- mergeOverwrite $sized (.Values.resources | default dict) | toYaml -}}
{{- end -}}

{{/* Is empty unless the config refers to the key that the chart makes. */}}
{{- define "lakesink.usesOwnKey" -}}
{{- if contains "${dir:/etc/lakesink/storage:key}" (include "lakesink.config" .) }}true{{ end -}}
{{- end -}}

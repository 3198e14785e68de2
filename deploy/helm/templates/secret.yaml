{{- if include "lakesink.usesOwnKey" . }}
{{- $name := print (include "lakesink.name" .) "-storage-key" }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace $name -}}
apiVersion: v1
kind: Secret
{{- /* The config topic outlives the release, so its key does too. */}}
metadata: {{- include "lakesink.metadata" (dict "root" . "name" $name "annotations" (dict "helm.sh/resource-policy" "keep")) | nindent 2 }}
{{- /* helm template cannot look the key up, and makes another. The cluster must refuse that one. */}}
immutable: true
data:
  key: {{ dig "data" "key" (randAlphaNum 48 | b64enc) $existing | quote }}
{{- end }}

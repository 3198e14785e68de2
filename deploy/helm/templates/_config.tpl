{{/* Copies .from into .into with dotted keys, as settings may also be nested. */}}
{{- define "lakesink.flatten" -}}
{{- range $key, $value := .from -}}
  {{- if kindIs "map" $value -}}
    {{- include "lakesink.flatten" (dict "from" $value "into" $.into "prefix" (print $.prefix $key ".")) -}}
  {{- else -}}
    {{- $_ := set $.into (print $.prefix $key) $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Refuses a credential that is written out, in settings whose keys are dotted. */}}
{{- define "lakesink.refuseSecrets" -}}
{{- range $key, $value := . -}}
  {{- $secret := regexMatch `\.(token|password|secret|jaas\.config|user\.info|(keystore|adls|hash|storage)\.key)$` $key -}}
  {{- $inURL := regexMatch `://[^/@]*:[^/@]+@` (toString $value) -}}
  {{- if and (or $secret $inURL) $value (not (contains "${" (toString $value))) -}}
    {{- fail (printf "%s would be kept in a ConfigMap: list a Secret under secrets, and write ${dir:/etc/lakesink/secrets/<name>:<key>}" $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The workers' config file. */}}
{{- define "lakesink.config" -}}
{{- $name := include "lakesink.name" . -}}
{{- $api := .Values.api -}}
{{- $given := dict -}}
{{- include "lakesink.flatten" (dict "from" .Values.config "into" $given "prefix" "") -}}
{{- include "lakesink.refuseSecrets" $given -}}
{{- range .Values.connectors -}}
  {{- $flat := dict -}}
  {{- include "lakesink.flatten" (dict "from" . "into" $flat "prefix" "") -}}
  {{- include "lakesink.refuseSecrets" $flat -}}
{{- end -}}

{{- /* The pod is built to match these, so each has a value of its own. */ -}}
{{- $owners := dict "buffer.bytes" "bufferMiB" "spool.dir" "spool" "listeners" "api.tlsSecret" "rest.host.names" "api.hostNames"
      "rest.auth.token" "api.existingSecret" "rest.auth.disabled" "api.authDisabled" -}}
{{- range $key, $owner := $owners -}}
  {{- if or (hasKey $given $key) (hasKey $.Values.config $key) }}{{ fail (printf "config: the chart sets %s; see the value %s" $key $owner) }}{{ end -}}
{{- end -}}
{{- if not (get $given "bootstrap.servers") }}{{ fail "config: bootstrap.servers is required" }}{{ end -}}
{{- if eq (empty $api.existingSecret) (not $api.authDisabled) -}}
  {{- fail "set either api.existingSecret, to a Secret that holds the API's token, or api.authDisabled=true" -}}
{{- end -}}
{{- if not (or $api.editable .Values.connectors) }}{{ fail "there are no connectors, and api.editable is false" }}{{ end -}}

{{- $service := print $name "." .Release.Namespace -}}
{{- $hosts := concat (list $name $service (print $service ".svc") (print $service ".svc.cluster.local")) $api.hostNames -}}
{{- if .Values.ingress.enabled }}{{ $hosts = append $hosts .Values.ingress.host }}{{ end -}}
{{- $own := dict "listeners" (print (include "lakesink.scheme" .) "://0.0.0.0:8083") "rest.host.names" $hosts "log.format" "json"
      "buffer.bytes" (printf "%dMiB" (int .Values.bufferMiB)) "spool.dir" "/var/spool/lakesink" -}}

{{- $topic := print .Release.Namespace "." $name -}}
{{- if not $api.editable -}}
  {{- $_ := set $own "status.storage.topic" (print $topic ".status") -}}
{{- else if not (hasKey $given "config.storage.topic") -}}
  {{- $_ := merge $own (dict "config.storage.topic" (print $topic ".config") "status.storage.topic" (print $topic ".status")) -}}
{{- end -}}
{{- if $api.editable -}}
  {{- $_ := set $own "config.storage.key" "${dir:/etc/lakesink/storage:key}" -}}
{{- end -}}
{{- if $api.authDisabled -}}
  {{- $_ := set $own "rest.auth.disabled" true -}}
{{- else -}}
  {{- $_ := set $own "rest.auth.token" (printf "${dir:/etc/lakesink/api:%s}" $api.tokenKey) -}}
{{- end -}}
{{- if $api.tlsSecret -}}
  {{- $_ := set $own "listeners.https.ssl.keystore.certificate.chain" "${dir:/etc/lakesink/tls:tls.crt}" -}}
  {{- $_ := set $own "listeners.https.ssl.keystore.key" "${dir:/etc/lakesink/tls:tls.key}" -}}
{{- end -}}
{{- if .Values.connectorSecrets -}}
  {{- $_ := set $own "config.providers.dir.param.allowed.paths" "/etc/lakesink/connector-secrets" -}}
{{- end -}}
{{- if .Values.federation.enabled -}}
  {{- $_ := set $own "databricks.oidc.token.file" "/etc/lakesink/federation/token" -}}
{{- end -}}

{{- range $key, $_ := $given }}{{ $_ := unset $own $key }}{{ end -}}
{{- merge $own .Values.config (dict "connectors" .Values.connectors) | toYaml -}}
{{- end -}}

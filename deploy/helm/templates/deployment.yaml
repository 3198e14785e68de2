{{- $name := include "lakesink.name" . }}
{{- $scheme := include "lakesink.scheme" . | upper }}
{{- /* Volumes are numbered, as a Secret's name may not suit one. */}}
{{- $secrets := list }}
{{- with .Values.api.existingSecret }}{{ $secrets = append $secrets (dict "name" . "folder" "api") }}{{ end }}
{{- with .Values.api.tlsSecret }}{{ $secrets = append $secrets (dict "name" . "folder" "tls") }}{{ end }}
{{- if include "lakesink.usesOwnKey" . }}{{ $secrets = append $secrets (dict "name" (print $name "-storage-key") "folder" "storage") }}{{ end }}
{{- range .Values.secrets }}{{ $secrets = append $secrets (dict "name" . "folder" (print "secrets/" .)) }}{{ end }}
{{- range .Values.connectorSecrets }}{{ $secrets = append $secrets (dict "name" . "folder" (print "connector-secrets/" .)) }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "lakesink.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "lakesink.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "lakesink.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- /* Workers reload the file by themselves, but only a new pod that fails makes a bad config fail the upgrade. */}}
        checksum/config: {{ include "lakesink.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "lakesink.serviceAccount" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "lakesink.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: lakesink
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, -c, /etc/lakesink/config/lakesink.yaml]
          env:
            - {name: TMPDIR, value: /var/spool/lakesink}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: api, containerPort: 8083}
          startupProbe:
            httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- include "lakesink.resources" . | nindent 12 }}
          volumeMounts:
            - {name: spool, mountPath: /var/spool/lakesink}
            - {name: config, mountPath: /etc/lakesink/config, readOnly: true}
            {{- if .Values.federation.enabled }}
            - {name: federation, mountPath: /etc/lakesink/federation, readOnly: true}
            {{- end }}
            {{- range $i, $secret := $secrets }}
            - {name: secret-{{ $i }}, mountPath: /etc/lakesink/{{ $secret.folder }}, readOnly: true}
            {{- end }}
      volumes:
        - name: spool
          emptyDir: {sizeLimit: {{ .Values.spool.sizeLimit }}}
        - name: config
          configMap: {name: {{ quote $name }}}
        {{- if .Values.federation.enabled }}
        - name: federation
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  audience: {{ quote .Values.federation.audience }}
                  expirationSeconds: {{ int .Values.federation.expirationSeconds }}
        {{- end }}
        {{- range $i, $secret := $secrets }}
        - name: secret-{{ $i }}
          secret: {secretName: {{ quote $secret.name }}}
        {{- end }}

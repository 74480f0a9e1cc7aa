{{/* A namespace holds one release, so names are fixed, and Helm refuses a second. */}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "swale.selector" -}}
app.kubernetes.io/name: swale
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). Pods get only the selector, so that a new chart version alone restarts none. */}}
{{- define "swale.labels" -}}
{{- $chart := (first .).Chart -}}
{{ include "swale.selector" . }}
app.kubernetes.io/version: {{ $chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $chart.Name $chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Not empty for an embedded release. An upgrade with --reuse-values may lack the value. */}}
{{- define "swale.embedded" -}}
{{- if (.Values.embedded).enabled }}true{{ end }}
{{- end }}

{{/* The component whose pods do the work of another. Takes (list $ COMPONENT). */}}
{{- define "swale.runBy" -}}
{{- if include "swale.embedded" (first .) }}site{{ else }}{{ last . }}{{ end }}
{{- end }}

{{/* What every pod's spec has. Takes (list $ VALUES), where VALUES may have nodeSelector and tolerations. */}}
{{- define "swale.pod" -}}
# A Service's variables, such as SWALE_GATEWAY_PORT, would mix with the programs' own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with (last .).nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with (last .).tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every container has. Takes the values that hold its resources. */}}
{{- define "swale.container" -}}
resources: {{ toJson .resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "swale.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The container of a `swale` server, but for its args and ports. More mounts may follow it. Takes (list $ VALUES ENV...). */}}
{{- define "swale.server" -}}
{{- $ := first . -}}
{{ include "swale.image" $ }}
{{ include "swale.container" (index . 1) }}
command: [swale]
env:
  {{- range slice . 2 }}
  - {{ toJson . }}
  {{- end }}
  {{- if not (include "swale.embedded" $) }}
  - name: SWALE_KAFKA_BOOTSTRAP_SERVERS
    value: {{ $.Values.kafka.bootstrapServers | default (include "swale.bundledKafka" $) | quote }}
  {{- end }}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  {{- if not (include "swale.embedded" $) }}
  - {name: SWALE_KAFKA_PROPERTIES, value: /etc/swale/kafka}
  {{- end }}
  - {name: SWALE_TOPIC_PREFIX, value: {{ $.Values.topicPrefix | quote }}}
  {{- with include "swale.broker" $ }}
  - {name: SWALE_MQTT_BROKER, value: {{ quote . }}}
  {{- end }}
  - {name: SWALE_METRICS_LISTEN, value: "0.0.0.0:9090"}
  - {name: SWALE_LOG_LEVEL, value: {{ $.Values.log.level | quote }}}
  - {name: SWALE_LOG_FORMAT, value: {{ $.Values.log.format | quote }}}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 3
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /livez, port: metrics}
  timeoutSeconds: 5
volumeMounts:
  {{- if not (include "swale.embedded" $) }}
  - {name: kafka, mountPath: /etc/swale/kafka, readOnly: true}
  {{- end }}
{{- end }}

{{/* The name of the Secret of the gateway's tokens, or nothing if it wants none. */}}
{{- define "swale.tokenSecret" -}}
{{- if .Values.gateway.auth.enabled }}{{ .Values.gateway.auth.existingSecret | default "swale-tokens" }}{{ end }}
{{- end }}

{{- define "swale.gatewayUrl" -}}
http://swale-gateway.{{ .Release.Namespace }}.svc:{{ .Values.gateway.service.port }}
{{- end }}

{{/* The operator makes each resource's pods from this, adding labels, arguments and the configuration. */}}
{{- define "swale.enginePod" -}}
metadata:
  labels:
    {{- include "swale.selector" (list . "engine") | nindent 4 }}
spec:
  {{- include "swale.pod" (list . .Values.engine) | nindent 2 }}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 10
  volumes:
    {{- include "swale.kafkaVolume" . | nindent 4 }}
    # The operator leaves this only to Sinks that write to MQTT.
    {{- include "swale.brokerVolume" . | nindent 4 }}
  containers:
    - name: engine
      {{- include "swale.server" (list . .Values.engine) | nindent 6 }}
        - {name: mqtt, mountPath: /etc/swale/mqtt, readOnly: true}
      ports:
        - {name: metrics, containerPort: 9090}
{{- end }}

{{/* An object's metadata. Takes (list $ COMPONENT NAME). */}}
{{- define "swale.metadata" -}}
metadata:
  name: {{ last . }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (initial .) | nindent 4 }}
{{- end }}

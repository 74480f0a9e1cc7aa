{{- define "swale.bundledKafka" -}}
swale-kafka.{{ .Release.Namespace }}.svc:9092
{{- end }}

{{/* The client properties that are no secret, as JSON. */}}
{{- define "swale.kafkaProperties" -}}
{{- $kafka := .Values.kafka }}
{{- $tls := or $kafka.tls.enabled $kafka.tls.caSecret $kafka.tls.clientSecret }}
{{- if and (or $tls $kafka.sasl.passwordSecret) (not $kafka.bootstrapServers) }}
{{- fail "the bundled Kafka has no TLS or SASL: set kafka.bootstrapServers, or leave kafka.tls and kafka.sasl out" }}
{{- end }}
{{- if and $kafka.sasl.username (not (or $kafka.sasl.passwordSecret $kafka.propertiesSecret $kafka.properties)) }}
{{- fail "kafka.sasl.passwordSecret must go with username" }}
{{- end }}
{{- $all := dict }}
{{- if $kafka.sasl.passwordSecret }}
{{- $_ := set $all "security.protocol" (empty $tls | ternary "SASL_PLAINTEXT" "SASL_SSL") }}
{{- $_ = set $all "sasl.mechanism" $kafka.sasl.mechanism }}
{{- $_ = set $all "sasl.username" (required "kafka.sasl.username must go with passwordSecret" $kafka.sasl.username) }}
{{- else if $tls }}
{{- $_ := set $all "security.protocol" "SSL" }}
{{- end }}
{{- range $name, $value := $kafka.properties }}
{{- /* toString would write a million as 1e+06. */}}
{{- $_ := set $all $name (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Named by its content, so that a change restarts the pods. */}}
{{- define "swale.kafkaPropertiesName" -}}
swale-kafka-client-{{ include "swale.kafkaProperties" . | sha256sum | trunc 10 }}
{{- end }}

{{/* The volume of a `swale` server's Kafka properties: a file for each. */}}
{{- define "swale.kafkaVolume" -}}
{{- if not (include "swale.embedded" .) -}}
- name: kafka
  projected:
    sources:
      - configMap: {name: {{ include "swale.kafkaPropertiesName" . }}}
      {{- with .Values.kafka.tls.caSecret }}
      - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: ssl.ca.pem}]}
      {{- end }}
      {{- with .Values.kafka.tls.clientSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: user.crt, path: ssl.certificate.pem}, {key: user.key, path: ssl.key.pem}]
      {{- end }}
      {{- with .Values.kafka.sasl.passwordSecret }}
      - secret: {name: {{ quote . }}, items: [{key: password, path: sasl.password}]}
      {{- end }}
      {{- with .Values.kafka.propertiesSecret }}
      - secret: {name: {{ quote . }}}
      {{- end }}
{{- end }}
{{- end }}

{{- if not (include "swale.embedded" .) }}
apiVersion: v1
kind: ConfigMap
{{ include "swale.metadata" (list . "kafka" (include "swale.kafkaPropertiesName" .)) }}
data: {{ include "swale.kafkaProperties" . }}
{{- end }}

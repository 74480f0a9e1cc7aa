apiVersion: v1
kind: Service
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "swale.selector" (list . (include "swale.runBy" (list . "gateway"))) | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
  {{- if .Values.gateway.coap.enabled }}
    - {name: coap, port: 5683, protocol: UDP}
  # A retransmission must reach the pod that had the original.
  sessionAffinity: ClientIP
  {{- end }}
{{- if not (include "swale.embedded" .) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  {{- include "swale.gatewayPods" (list . "gateway") | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
data:
  gateway.json: {{ include "swale.gatewayConfig" (list . "gateway") | quote }}
{{- if include "swale.broker" . }}
  gateway-mqtt.json: {{ include "swale.gatewayConfig" (list . "gateway-mqtt") | quote }}
{{- if not (include "swale.embedded" .) }}
---
# A StatefulSet, because a pod's name is its session on the broker, and must outlive it.
apiVersion: apps/v1
kind: StatefulSet
{{ include "swale.metadata" (list . "gateway-mqtt" "swale-gateway-mqtt") }}
spec:
  replicas: {{ .Values.gateway.mqtt.replicas }}
  podManagementPolicy: Parallel
  {{- include "swale.gatewayPods" (list . "gateway-mqtt") | nindent 2 }}
{{- end }}
{{- else if .Values.gateway.mqtt.subscriptions }}
{{- fail "gateway.mqtt.subscriptions need a broker: set gateway.mqtt.url, or mosquitto.enabled" }}
{{- end }}
{{- include "swale.tlsService" (list . "gateway" 8443) }}
{{- include "swale.ingress" (list . "gateway" "/api/v1") }}

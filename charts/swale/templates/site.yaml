{{- if include "swale.embedded" . }}
{{- if or .Values.kafka.bootstrapServers .Values.topicPrefix }}
{{- fail "embedded.enabled uses no Kafka: leave kafka.bootstrapServers and topicPrefix empty" }}
{{- end }}
{{- $site := .Values.embedded }}
{{- $auth := .Values.console.auth }}
{{- $config := empty (include "swale.broker" .) | ternary "gateway" "gateway-mqtt" }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "swale.metadata" (list . "site" "swale-site") }}
  # The history outlives an uninstall, and the move to Kafka.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $site.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $site.storage.size }}}
---
apiVersion: apps/v1
kind: Deployment
{{ include "swale.metadata" (list . "site" "swale-site") }}
spec:
  replicas: 1
  # A second process on the volume would be refused.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "site") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "site") | nindent 8 }}
      annotations:
        swale.dev/config-hash: {{ include "swale.gatewayConfig" (list . $config) | sha256sum | quote }}
    spec:
      {{- include "swale.pod" (list . $site) | nindent 6 }}
      automountServiceAccountToken: false
      # The operator writes the plan, and adds a volume for each Secret that a Sink names.
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: swale-site}}
        - {name: plan, configMap: {name: swale-plan, optional: true}}
        - {name: config, configMap: {name: swale-gateway}}
        {{- include "swale.brokerVolume" . | nindent 8 }}
        {{- include "swale.tokensVolume" . | nindent 8 }}
        {{- include "swale.tlsVolume" . | nindent 8 }}
        {{- if .Values.console.enabled }}
        - {name: read, secret: {secretName: {{ $auth.readSecret | default "swale-console-read" | quote }}}}
        - {name: command, secret: {secretName: {{ $auth.commandSecret | default "swale-console-command" | quote }}}}
        {{- end }}
      containers:
        - name: site
          {{- include "swale.server" (list . $site (dict "name" "MALLOC_ARENA_MAX" "value" "2")) | nindent 10 }}
            - {name: data, mountPath: /data}
            - {name: plan, mountPath: /etc/swale/plan, readOnly: true}
            - {name: config, mountPath: /etc/swale/gateway, readOnly: true}
            {{- include "swale.tlsMount" . | nindent 12 }}
            - {name: mqtt, mountPath: /etc/swale/mqtt, readOnly: true}
            {{- if .Values.gateway.auth.enabled }}
            - {name: tokens, mountPath: /etc/swale/tokens, readOnly: true}
            {{- end }}
            {{- if .Values.console.enabled }}
            - {name: read, mountPath: /etc/swale/read, readOnly: true}
            - {name: command, mountPath: /etc/swale/command, readOnly: true}
            {{- end }}
          args:
            - site
            - --plan=/etc/swale/plan/plan.json
            - --data=/data/swale
            {{- with $site.keep }}
            - --keep={{ . }}
            {{- end }}
            - --keep-mib={{ int $site.keepMib }}
            - --gateway-config=/etc/swale/gateway/{{ $config }}.json
            # As on Kafka, so that the broker's session carries on after a move.
            - --mqtt-client-id={{ .Release.Namespace }}-swale-gateway-mqtt-0
            - --listen=0.0.0.0:8080
            {{- include "swale.tlsArgs" (list . "gateway" (and .Values.console.enabled "console" | toString)) | nindent 12 }}
            {{- include "swale.gatewayAccessArgs" . | nindent 12 }}
            {{- if .Values.gateway.coap.enabled }}
            - --coap-listen=0.0.0.0:5683
            {{- end }}
            {{- if .Values.console.enabled }}
            - --console-listen=0.0.0.0:8081
            {{- include "swale.consoleAccessArgs" . | nindent 12 }}
            - --history={{ .Values.console.history }}
            {{- else }}
            - --no-console
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: console, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
{{- end }}

{{- define "swale.consoleAccessArgs" -}}
{{- if .Values.console.auth.anonymousReading -}}
- --allow-anonymous-reading
- --console-allow-host={{ include "swale.allowedHosts" (list . "console") }}
{{- else -}}
- --read-tokens=/etc/swale/read
{{- end }}
- --command-tokens=/etc/swale/command
{{- end }}

{{- if .Values.console.enabled }}
{{- $auth := .Values.console.auth }}
apiVersion: v1
kind: Service
{{ include "swale.metadata" (list . "console" "swale-console") }}
spec:
  type: {{ .Values.console.service.type }}
  selector:
    {{- include "swale.selector" (list . (include "swale.runBy" (list . "console"))) | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.console.service.port }}, targetPort: {{ empty (include "swale.embedded" .) | ternary "http" "console" }}}
{{- if not (include "swale.embedded" .) }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "swale.metadata" (list . "console" "swale-console") }}
spec:
  replicas: {{ .Values.console.replicas }}
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "console") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "console") | nindent 8 }}
    spec:
      {{- include "swale.pod" (list . .Values.console) | nindent 6 }}
      automountServiceAccountToken: false
      volumes:
        {{- include "swale.kafkaVolume" . | nindent 8 }}
        {{- include "swale.tlsVolume" . | nindent 8 }}
        - {name: scratch, emptyDir: {}}
        - {name: read, secret: {secretName: {{ $auth.readSecret | default "swale-console-read" | quote }}}}
        - {name: command, secret: {secretName: {{ $auth.commandSecret | default "swale-console-command" | quote }}}}
        {{- range $nth, $secret := .Values.console.archiveSecrets }}
        - {name: archive-{{ $nth }}, secret: {secretName: {{ quote $secret }}, optional: true}}
        {{- end }}
      containers:
        - name: console
          {{- include "swale.server" (list . .Values.console) | nindent 10 }}
            {{- include "swale.tlsMount" . | nindent 12 }}
            - {name: scratch, mountPath: /tmp}
            - {name: read, mountPath: /etc/swale/read, readOnly: true}
            - {name: command, mountPath: /etc/swale/command, readOnly: true}
            {{- range $nth, $secret := .Values.console.archiveSecrets }}
            - {name: archive-{{ $nth }}, mountPath: /etc/swale/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
          args:
            - console
            - --console-listen=0.0.0.0:8081
            {{- include "swale.tlsArgs" (list . "console") | nindent 12 }}
            {{- include "swale.consoleAccessArgs" . | nindent 12 }}
            - --history={{ .Values.console.history }}
            - --history-mib={{ .Values.console.historyMib }}
          ports:
            - {name: http, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
{{- end }}
{{- if and .Values.console.ingress.enabled .Values.gateway.ingress.enabled (eq .Values.console.ingress.host .Values.gateway.ingress.host) }}
{{- fail "the console and the gateway both serve /api/v1; give their Ingresses different hosts" }}
{{- end }}
{{- include "swale.tlsService" (list . "console" 8444) }}
{{- include "swale.ingress" (list . "console" "/") }}
{{- end }}

{{- range .Values.agent.groups }}
{{- $sensors := .sensors | default (list (dict "bus" 1)) }}
{{- $isWired := not (empty .relays) }}
{{- range $sensors }}{{ if not (or .snmp (.modbus).address) }}{{ $isWired = true }}{{ end }}{{ end }}
{{- $privileged := and $isWired (not (or .simulate .devices)) }}
{{- $tokens := and $.Values.gateway.auth.enabled (.tokenSecret | default (printf "swale-agent-%s-token" .name)) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: swale-agent-{{ .name }}
  namespace: {{ $.Values.agent.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list $ "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "swale.selector" (list $ "agent") | nindent 6 }}
      swale.dev/group: {{ quote .name }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list $ "agent") | nindent 8 }}
        swale.dev/group: {{ quote .name }}
    spec:
      {{- include "swale.pod" (list $ .) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: agent
          {{- include "swale.image" $ | nindent 10 }}
          resources: {{ mergeOverwrite (deepCopy $.Values.agent.resources) (dict "limits" (.devices | default dict)) | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          # Root owns the devices and the spool's folder.
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
          command: [swale-sensor-agent]
          # Not flags, so that `kubectl exec … swale-sensor-agent check` has them too.
          env:
            - name: SWALE_NODE_ID
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: SWALE_GATEWAY, value: {{ include "swale.gatewayUrl" $ | quote }}}
            - {name: SWALE_GROUP, value: {{ quote .name }}}
            - {name: SWALE_SENSORS, value: {{ $sensors | toJson | quote }}}
            - {name: SWALE_RELAYS, value: {{ .relays | default list | toJson | quote }}}
            - {name: SWALE_SIMULATE, value: {{ .simulate | default false | quote }}}
            - {name: SWALE_INTERVAL, value: {{ .interval | default "10s" | quote }}}
            - {name: SWALE_SPOOL_MIB, value: {{ $.Values.agent.spool.mib | int | quote }}}
            {{- with $.Values.agent.spool.flushAfter }}
            - {name: SWALE_FLUSH_AFTER, value: {{ quote . }}}
            {{- end }}
            # glibc would give each sensor's thread a heap of its own.
            - {name: MALLOC_ARENA_MAX, value: "2"}
            - {name: SWALE_METRICS_LISTEN, value: "0.0.0.0:9090"}
            {{- if $.Values.gateway.auth.enabled }}
            - {name: SWALE_TOKEN_FILE, value: /etc/swale/token/token}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
          volumeMounts:
            - {name: spool, mountPath: /var/lib/swale-sensor-agent}
            {{- if $.Values.gateway.auth.enabled }}
            - {name: token, mountPath: /etc/swale/token, readOnly: true}
            {{- end }}
            {{- range $nth, $secret := .secrets }}
            - {name: secret-{{ $nth }}, mountPath: /etc/swale/secrets/{{ $secret }}, readOnly: true}
            {{- end }}
            {{- if $privileged }}
            # The node's own, or a receiver that is plugged in later would not appear.
            - {name: devices, mountPath: /dev}
            {{- end }}
      volumes:
        - name: spool
          hostPath:
            path: {{ printf "%s/%s/%s" $.Values.agent.spool.hostPath $.Release.Namespace .name | quote }}
            type: DirectoryOrCreate
        {{- range $nth, $secret := .secrets }}
        # Optional, so that the other sensors are read until it exists.
        - {name: secret-{{ $nth }}, secret: {secretName: {{ quote $secret }}, optional: true}}
        {{- end }}
        {{- with $tokens }}
        # Optional, so that readings are spooled until it exists.
        - name: token
          secret: {secretName: {{ quote . }}, optional: true, items: [{key: token, path: token}]}
        {{- end }}
        {{- if $privileged }}
        - name: devices
          hostPath: {path: /dev}
        {{- end }}
{{- end }}

{{- range .Values.agent.groups }}
{{- $name := required "agent.groups: every group needs a name" .name | toString }}
{{- if not .simulate }}
{{- fail (printf "agent.groups: %s has no source of readings; set simulate: true" $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: swale-agent-{{ $name }}
  namespace: {{ $.Values.agent.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list $ "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "swale.selector" (list $ "agent") | nindent 6 }}
      swale.dev/group: {{ $name | quote }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list $ "agent") | nindent 8 }}
        swale.dev/group: {{ $name | quote }}
    spec:
      {{- include "swale.pod" (list $ .) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: agent
          {{- include "swale.image" $ | nindent 10 }}
          {{- include "swale.container" $.Values.agent | nindent 10 }}
          command: [swale-sensor-agent]
          args:
            - --gateway={{ include "swale.gatewayUrl" $ }}
            - --group={{ $name }}
            - --interval={{ .interval | default "10s" }}
            - --simulate
          env:
            - name: SWALE_NODE_ID
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
      {{- with include "swale.tokenSecret" $ }}
            - {name: SWALE_TOKEN_FILE, value: /etc/swale/token/token}
          volumeMounts:
            - {name: token, mountPath: /etc/swale/token, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: {{ quote . }}, items: [{key: token, path: token}]}
      {{- end }}
{{- end }}

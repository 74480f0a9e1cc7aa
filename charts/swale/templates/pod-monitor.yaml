{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "swale.metadata" (list . "monitoring" "swale") }}
    {{- range $label, $value := .Values.podMonitor.labels }}
    {{ quote $label }}: {{ quote $value }}
    {{- end }}
spec:
  namespaceSelector:
    matchNames: {{ list .Release.Namespace .Values.agent.namespace | compact | uniq | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/name: swale, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podTargetLabels: [app.kubernetes.io/component, swale.dev/kind, swale.dev/name, swale.dev/pool]
  podMetricsEndpoints:
    - port: metrics
{{- end }}

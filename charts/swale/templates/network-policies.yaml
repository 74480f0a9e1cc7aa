{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ours := dict "app.kubernetes.io/name" "swale" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "swale.metadata" (list . "monitoring" "swale") }}
spec:
  podSelector: {matchLabels: {{ toJson $ours }}}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 9090}], from: {{ toJson $policy.metricsFrom }}}
    - {ports: [{port: 9090}], from: [{podSelector: {matchLabels: {{ merge (dict "app.kubernetes.io/component" "operator") $ours | toJson }}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
spec:
  podSelector:
    matchLabels: {{ toJson $ours }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [gateway, site, mosquitto]}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 8080}, {port: 8443}, {port: 1883}, {port: 5683, protocol: UDP}], from: {{ toJson $policy.gatewayFrom }}}
    - ports: [{port: 8080}, {port: 1883}]
      from:
        {{- range list .Release.Namespace .Values.agent.namespace | compact | uniq }}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}}
          podSelector: {matchLabels: {{ toJson $ours }}}
        {{- end }}
{{- if .Values.console.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "swale.metadata" (list . "console" "swale-console") }}
spec:
  podSelector:
    matchLabels:
      {{- include "swale.selector" (list . (include "swale.runBy" (list . "console"))) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: 8081}, {port: 8444}], from: {{ toJson $policy.consoleFrom }}}
    # For `swale override` in the operator's pod.
    - {ports: [{port: 8081}], from: [{podSelector: {matchLabels: {{ merge (dict "app.kubernetes.io/component" "operator") $ours | toJson }}}}]}
    - {ports: [{port: 8081}], from: [{podSelector: {matchLabels: {{ merge (dict "app.kubernetes.io/component" "operator") $ours | toJson }}}}]}
{{- end }}
{{- if not (or .Values.kafka.bootstrapServers (include "swale.embedded" .)) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "swale.metadata" (list . "kafka" "swale-kafka") }}
spec:
  podSelector:
    matchLabels:
      {{- include "swale.selector" (list . "kafka") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9092}]
      from:
        - podSelector:
            matchLabels: {{ toJson $ours }}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: NotIn, values: [agent, mosquitto]}
        {{- range $policy.kafkaFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}

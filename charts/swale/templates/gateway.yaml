apiVersion: v1
kind: Service
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "swale.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "gateway") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "gateway") | nindent 8 }}
    spec:
      {{- include "swale.pod" (list . .Values.gateway) | nindent 6 }}
      automountServiceAccountToken: false
      volumes:
        {{- include "swale.kafkaVolume" . | nindent 8 }}
        {{- with include "swale.tokenSecret" . }}
        - name: tokens
          secret: {secretName: {{ quote . }}}
        {{- end }}
      containers:
        - name: gateway
          {{- include "swale.server" (list . .Values.gateway) | nindent 10 }}
            {{- if .Values.gateway.auth.enabled }}
            - {name: tokens, mountPath: /etc/swale/tokens, readOnly: true}
            {{- end }}
          args:
            - gateway
            - --listen=0.0.0.0:8080
            - {{ .Values.gateway.auth.enabled | ternary "--tokens=/etc/swale/tokens" "--allow-anonymous" }}
          # Connections keep coming until every node has heard that the pod is going.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
{{- if .Values.gateway.ingress.enabled }}
{{- $ingress := .Values.gateway.ingress }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "swale.metadata" (list . "gateway" "swale-gateway") }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ list $ingress.host | compact | toJson }}}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /api/v1
            pathType: Prefix
            backend:
              service: {name: swale-gateway, port: {name: http}}
{{- end }}

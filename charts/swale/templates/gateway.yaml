apiVersion: v1
kind: Service
metadata:
  name: swale-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "gateway") | nindent 4 }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector:
    {{- include "swale.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.gateway.service.port }}, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: swale-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "gateway") | nindent 4 }}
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
      containers:
        - name: gateway
          {{- include "swale.server" (list . .Values.gateway) | nindent 10 }}
          args:
            - gateway
            - --listen=0.0.0.0:8080
            - {{ print "--topic-prefix=" .Values.topicPrefix | quote }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}

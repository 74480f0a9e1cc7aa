{{/* A server's Ingress, if its values ask for one. Takes (list $ COMPONENT PATH). */}}
{{- define "swale.ingress" }}
{{- $component := index . 1 }}
{{- $name := print "swale-" $component }}
{{- $ingress := (get (first .).Values $component).ingress }}
{{- if $ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "swale.metadata" (list (first .) $component $name) }}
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
          - path: {{ last . }}
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: http}}
{{- end }}
{{- end }}

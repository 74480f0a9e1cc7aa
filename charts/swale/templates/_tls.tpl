{{/* The volume of the certificate, if there is one. An upgrade with --reuse-values may lack the value. */}}
{{- define "swale.tlsVolume" -}}
{{- with (.Values.tls).secret -}}
- {name: tls, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "swale.tlsMount" -}}
{{- if (.Values.tls).secret -}}
- {name: tls, mountPath: /etc/swale/tls, readOnly: true}
{{- end }}
{{- end }}

{{/* A server's flags for HTTPS. Takes (list $ COMPONENT...). */}}
{{- define "swale.tlsArgs" -}}
{{- if ((first .).Values.tls).secret -}}
- --tls-cert=/etc/swale/tls/tls.crt
- --tls-key=/etc/swale/tls/tls.key
{{- if has "gateway" (rest .) }}
- --tls-listen=0.0.0.0:8443
{{- end }}
{{- if has "console" (rest .) }}
- --console-tls-listen=0.0.0.0:8444
{{- end }}
{{- end }}
{{- end }}

{{/* A Service of its own, so that HTTPS can be opened to the network without HTTP. Takes (list $ COMPONENT PORT). */}}
{{- define "swale.tlsService" }}
{{- $ := first . }}
{{- $component := index . 1 }}
{{- if ($.Values.tls).secret }}
---
apiVersion: v1
kind: Service
{{ include "swale.metadata" (list $ $component (printf "swale-%s-https" $component)) }}
spec:
  type: {{ $.Values.tls.serviceType | default "ClusterIP" }}
  selector:
    {{- include "swale.selector" (list $ (include "swale.runBy" (list $ $component))) | nindent 4 }}
  ports:
    - {name: https, port: {{ last . }}}
{{- end }}
{{- end }}

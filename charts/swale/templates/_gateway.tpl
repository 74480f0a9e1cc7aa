{{/* The MQTT broker and how to log in, as JSON; nothing if there is none. */}}
{{- define "swale.broker" -}}
{{- $mqtt := .Values.gateway.mqtt }}
{{- if $mqtt.url }}
{{- $broker := dict "url" $mqtt.url }}
{{- with $mqtt.username }}{{ $_ := set $broker "username" . }}{{ end }}
{{- if $mqtt.passwordSecret }}{{ $_ := set $broker "passwordFile" "/etc/swale/mqtt/password" }}{{ end }}
{{- if $mqtt.caSecret }}{{ $_ := set $broker "caFile" "/etc/swale/mqtt/ca.crt" }}{{ end }}
{{- if $mqtt.clientSecret }}
{{- $_ := merge $broker (dict "certificateFile" "/etc/swale/mqtt/tls.crt" "keyFile" "/etc/swale/mqtt/tls.key") }}
{{- end }}
{{- toJson $broker }}
{{- else if .Values.mosquitto.enabled }}
{{- $url := printf "mqtt://swale-mosquitto.%s.svc" .Release.Namespace }}
{{- toJson (dict "url" $url "username" "token" "passwordFile" "/etc/swale/mqtt/password") }}
{{- end }}
{{- end }}

{{/* Goes before the topics of the copies at QoS 1 that the bundled Mosquitto makes. `#` matches no topic that starts with `$`. */}}
{{- define "swale.copyPrefix" -}}
$swale/qos1/
{{- end }}

{{/* The volume of the files that swale.broker names. */}}
{{- define "swale.brokerVolume" -}}
{{- $mqtt := .Values.gateway.mqtt -}}
- name: mqtt
  projected:
    sources:
      {{- if $mqtt.url }}
      {{- range $key, $secret := dict "password" $mqtt.passwordSecret "ca.crt" $mqtt.caSecret "tls.crt" $mqtt.clientSecret "tls.key" $mqtt.clientSecret }}
      {{- with $secret }}
      - secret: {name: {{ quote . }}, items: [{key: {{ $key }}, path: {{ $key }}}]}
      {{- end }}
      {{- end }}
      {{- else if .Values.mosquitto.enabled }}
      - secret: {name: {{ include "swale.tokenSecret" . | quote }}, items: [{key: token, path: password}]}
      {{- end }}
{{- end }}

{{/* The volume of the gateway's tokens, with the lists that `swale token` and the operator keep. */}}
{{- define "swale.tokensVolume" -}}
{{- with include "swale.tokenSecret" . -}}
- name: tokens
  projected:
    sources:
      - secret: {name: {{ quote . }}}
      - secret: {name: swale-device-tokens, optional: true}
      - secret: {name: swale-agent-tokens, optional: true}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). Only the component gateway-mqtt connects to the broker. */}}
{{- define "swale.gatewayConfig" -}}
{{- $ := first . }}
{{- $config := dict "groups" $.Values.gateway.groups }}
{{- with $.Values.gateway.maxNewNodes }}
{{- $_ := set $config "maxNewNodes" (int .) }}
{{- end }}
{{- with $.Values.gateway.influx }}
{{- $_ := set $config "influx" . }}
{{- end }}
{{- if eq (last .) "gateway-mqtt" }}
{{- $broker := include "swale.broker" $ | fromJson }}
{{- $mqtt := dict "broker" $broker "subscriptions" $.Values.gateway.mqtt.subscriptions }}
{{- /* A lone replica is told the share too, so that it can take its session out of it. */}}
{{- $_ := set $mqtt "share" (printf "swale-%s" $.Release.Namespace) }}
{{- $_ = set $mqtt "replicas" (empty (include "swale.embedded" $) | ternary (int $.Values.gateway.mqtt.replicas) 1) }}
{{- $_ = set $mqtt "commander" (printf "%s-swale-gateway-mqtt-0" $.Release.Namespace) }}
{{- if not $.Values.gateway.mqtt.url }}
{{- $_ = set $mqtt "copyPrefix" (include "swale.copyPrefix" $) }}
{{- end }}
{{- $_ = set $config "mqtt" $mqtt }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* The public names of a server without tokens, separated by commas. Takes (list $ COMPONENT). */}}
{{- define "swale.allowedHosts" -}}
{{- $values := get (first .).Values (last .) }}
{{- $hosts := list (printf "swale-%s.%s" (last .) (first .).Release.Namespace) }}
{{- /* A wildcard is no name: the hosts that it stands for go in allowedHosts. */}}
{{- if and $values.ingress.enabled (not (contains "*" $values.ingress.host)) }}{{ $hosts = append $hosts $values.ingress.host }}{{ end }}
{{- concat $hosts ($values.auth.allowedHosts | default list) | compact | join "," }}
{{- end }}

{{- define "swale.gatewayAccessArgs" -}}
{{- if .Values.gateway.auth.enabled -}}
- --tokens=/etc/swale/tokens
{{- else -}}
- --allow-anonymous
- --allow-host={{ include "swale.allowedHosts" (list . "gateway") }}
{{- end }}
{{- end }}

{{/* The selector and the pods of a gateway's workload. Takes (list $ COMPONENT). */}}
{{- define "swale.gatewayPods" -}}
{{- $ := first . }}
{{- $isMqtt := eq (last .) "gateway-mqtt" -}}
selector:
  matchLabels:
    {{- include "swale.selector" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "swale.selector" . | nindent 6 }}
    annotations:
      swale.dev/config-hash: {{ include "swale.gatewayConfig" . | sha256sum | quote }}
  spec:
    {{- include "swale.pod" (list $ $.Values.gateway) | nindent 4 }}
    automountServiceAccountToken: false
    volumes:
      {{- include "swale.kafkaVolume" $ | nindent 6 }}
      - {name: config, configMap: {name: swale-gateway}}
      {{- include "swale.tokensVolume" $ | nindent 6 }}
      {{- include ($isMqtt | ternary "swale.brokerVolume" "swale.tlsVolume") $ | nindent 6 }}
    containers:
      - name: gateway
        {{- include "swale.server" (list $ $.Values.gateway) | nindent 8 }}
          - {name: config, mountPath: /etc/swale/gateway, readOnly: true}
          {{- if $isMqtt }}
          - {name: mqtt, mountPath: /etc/swale/mqtt, readOnly: true}
          {{- else }}
          {{- include "swale.tlsMount" $ | nindent 10 }}
          {{- end }}
          {{- if $.Values.gateway.auth.enabled }}
          - {name: tokens, mountPath: /etc/swale/tokens, readOnly: true}
          {{- end }}
        args:
          - gateway
          - --gateway-config=/etc/swale/gateway/{{ last . }}.json
          {{- include "swale.gatewayAccessArgs" $ | nindent 10 }}
          {{- if $isMqtt }}
          - --mqtt-client-id={{ $.Release.Namespace }}-$(POD_NAME)
        ports:
          {{- else }}
          - --listen=0.0.0.0:8080
          {{- include "swale.tlsArgs" (list $ "gateway") | nindent 10 }}
          {{- if $.Values.gateway.coap.enabled }}
          - --coap-listen=0.0.0.0:5683
          {{- end }}
        # Connections keep coming until every node has heard that the pod is going.
        lifecycle:
          preStop:
            sleep: {seconds: 3}
        ports:
          - {name: http, containerPort: 8080}
          {{- end }}
          - {name: metrics, containerPort: 9090}
{{- end }}

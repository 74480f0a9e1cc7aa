{{- $tokens := include "swale.tokenSecret" . }}
apiVersion: v1
kind: Pod
{{ include "swale.metadata" (list . "test" "swale-test") }}
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  {{- include "swale.pod" (list . .Values.gateway) | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: post
      {{- include "swale.image" . | nindent 6 }}
      {{- include "swale.container" .Values.agent | nindent 6 }}
      # The image has no curl. An event without measurements goes into the log like any other, and has no effect.
      command:
        - bash
        - -ec
        - |
          body='{"nodeId": "helm-test", "measurements": []}'
          gateway=/dev/tcp/swale-gateway/{{ .Values.gateway.service.port }}
          # A Service may lead to its pod only some seconds after that pod is ready.
          until (: <>"$gateway") || ((SECONDS > 60)); do sleep 1; done
          exec 3<>"$gateway"
          printf '%s\r\n' 'POST /api/v1/sensor-telemetry-events HTTP/1.0' "Authorization: Bearer ${TOKEN%$'\n'}" \
            "Content-Length: ${#body}" '' >&3
          printf %s "$body" >&3
          answer=$(cat <&3)
          echo "$answer"
          [[ $answer == HTTP/1.?\ 202* ]]
      {{- with $tokens }}
      env:
        - name: TOKEN
          valueFrom:
            secretKeyRef: {name: {{ quote . }}, key: token}
      {{- end }}

{{- if .Values.mosquitto.enabled }}
{{- $mosquitto := .Values.mosquitto }}
apiVersion: v1
kind: Service
{{ include "swale.metadata" (list . "mosquitto" "swale-mosquitto") }}
spec:
  type: {{ $mosquitto.service.type }}
  selector:
    {{- include "swale.selector" (list . "mosquitto") | nindent 4 }}
  ports:
    - {name: mqtt, port: 1883}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "swale.metadata" (list . "mosquitto" "swale-mosquitto") }}
spec:
  serviceName: swale-mosquitto
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "mosquitto") | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $mosquitto.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $mosquitto.storage.size }}}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "mosquitto") | nindent 8 }}
    spec:
      {{- include "swale.pod" (list . $mosquitto) | nindent 6 }}
      automountServiceAccountToken: false
      volumes:
        - {name: run, emptyDir: {medium: Memory}}
        - name: tokens
          secret: {secretName: {{ include "swale.tokenSecret" . | required "mosquitto needs gateway.auth.enabled" | quote }}}
      containers:
        - name: mosquitto
          image: {{ quote $mosquitto.image }}
          {{- include "swale.container" $mosquitto | nindent 10 }}
          command:
            - sh
            - -euc
            - |
              cd /tmp
              umask 077
              for file in /etc/swale/tokens/*; do printf '%s:%s\n' "${file##*/}" "$(cat "$file")"; done >passwords
              mosquitto_passwd -U passwords
              printf '%s\n' 'listener 1883' 'password_file /tmp/passwords' 'connection_messages false' \
                'persistence true' 'persistence_location /data/' 'autosave_interval 60' \
                'max_queued_messages {{ int $mosquitto.maxQueuedMessages }}' >mosquitto.conf
              exec mosquitto -c mosquitto.conf
          ports:
            - {name: mqtt, containerPort: 1883}
          readinessProbe:
            tcpSocket: {port: mqtt}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /tmp}
            - {name: tokens, mountPath: /etc/swale/tokens, readOnly: true}
{{- end }}

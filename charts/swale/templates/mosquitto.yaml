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
      annotations:
        kubectl.kubernetes.io/default-container: mosquitto
    spec:
      {{- include "swale.pod" (list . $mosquitto) | nindent 6 }}
      automountServiceAccountToken: false
      volumes:
        - {name: run, emptyDir: {medium: Memory}}
        - {name: config, configMap: {name: swale-gateway}}
        {{- include "swale.tokensVolume" . | required "mosquitto needs gateway.auth.enabled" | nindent 8 }}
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
              [ -s qos1.password ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >qos1.password
              echo "qos1@swale:$(cat qos1.password)" >qos1.user
              mosquitto_passwd -U qos1.user
              # In a file, since every user of the node can see a command's arguments.
              printf '%s\n' '-h 127.0.0.1' '-p 1883' '-u qos1@swale' "-P $(cat qos1.password)" |
                tee mosquitto_pub mosquitto_sub >mosquitto_rr
              export XDG_CONFIG_HOME=/tmp
              {{- include "swale.mosquittoSaving" . | nindent 14 }}
              # Takes the files that the container `access` has written.
              configure() {
                mv users passwords.new
                cat qos1.user >>passwords.new
                mv passwords.new passwords
                cat >mosquitto.new <<END
              listener 1883
              password_file /tmp/passwords
              $([ ! -s acl ] || echo acl_file /tmp/acl)
              connection_messages false
              {{- include "swale.mosquittoQueues" . | nindent 14 }}
              END
                mv mosquitto.new mosquitto.conf
              }
              # On SIGHUP Mosquitto reads them again, and disconnects whoever has lost a password. It also takes all rights
              # from each session that it has restored and whose client is not back, so this waits for the container `qos1`.
              reload_on_change() {
                until [ -e users ]; do sleep 1; kill -0 ${$}; done
                echo=swale/gateways/copies
                until mosquitto_rr -t $echo -e '{{ include "swale.copyPrefix" . }}'$echo -m x -W 2 | grep -q x; do sleep 1; kill -0 ${$}; done
                while kill -0 ${$}; do
                  [ ! -e users ] || { configure && kill -HUP ${$}; } || :
                  sleep 1
                done
              }
              trap exit TERM
              until [ -e users ] || [ -e mosquitto.conf ]; do sleep 1; done
              [ ! -e users ] || configure
              reload_on_change 2>/dev/null &
              figures | save_when_needed &
              exec mosquitto -c mosquitto.conf
          ports:
            - {name: mqtt, containerPort: 1883}
          readinessProbe:
            tcpSocket: {port: mqtt}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /tmp}
        # Mosquitto can queue QoS 0 messages only for all clients or for none, and a device must not get old commands.
        # So a second one, which has no clients, copies each message back to the first at QoS 1, for the gateway.
        # The bridge `in` poses as a plain client, so that only a replayed message has the retain flag.
        - name: qos1
          image: {{ quote $mosquitto.image }}
          {{- include "swale.container" $mosquitto | nindent 10 }}
          command:
            - sh
            - -euc
            - |
              cd /tmp
              umask 077
              rm -f qos1.socket
              trap exit TERM
              until [ -s mosquitto_pub ] && XDG_CONFIG_HOME=/tmp mosquitto_pub -t '$swale/up' -n; do sleep 1; done
              {{- include "swale.mosquittoSaving" . | nindent 14 }}
              bridge() {
                printf '%s\n' "connection $1" 'address 127.0.0.1:1883' "remote_clientid swale-qos1-$1" \
                  'remote_username qos1@swale' "remote_password $(cat qos1.password)" 'try_private false' \
                  'notifications false' 'restart_timeout 1' "topic # $*"
              }
              cat >qos1.conf <<END
              listener 0 /tmp/qos1.socket
              allow_anonymous true
              connection_messages false
              upgrade_outgoing_qos true
              persistence_file qos1.db
              {{- include "swale.mosquittoQueues" . | nindent 14 }}
              $(bridge out 1 '""' '{{ include "swale.copyPrefix" . }}')
              $(bridge in 1)
              END
              figures --unix /tmp/qos1.socket | save_when_needed &
              exec mosquitto -c qos1.conf
          readinessProbe:
            exec:
              command: [sh, -c, test -S /tmp/qos1.socket]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: run, mountPath: /tmp}
        # Turns the tokens into Mosquitto's users, and confines each device token to its own topics.
        - name: access
          {{- include "swale.image" . | nindent 10 }}
          {{- include "swale.container" $mosquitto | nindent 10 }}
          command:
            - swale
            - token
            - mosquitto
            - --watch
            - --tokens=/etc/swale/tokens
            - --gateway-config=/etc/swale/gateway/gateway-mqtt.json
            - --out=/tmp
            - --trust=qos1@swale
            {{- range $access, $topics := $mosquitto.deviceTopics }}
            {{- range $topics }}
            - {{ printf "--%s=%s" $access . | quote }}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: run, mountPath: /tmp}
            - {name: config, mountPath: /etc/swale/gateway, readOnly: true}
            - {name: tokens, mountPath: /etc/swale/tokens, readOnly: true}
{{- end }}

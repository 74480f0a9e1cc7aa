{{/* What both brokers' configurations say of their queues. */}}
{{- define "swale.mosquittoQueues" -}}
persistence true
persistence_location /data/
autosave_interval 0
sys_interval 1
max_queued_messages {{ int .Values.mosquitto.maxQueuedMessages }}
max_queued_bytes {{ mul (.Values.mosquitto.maxQueuedMib | default 64) 1048576 }}
{{- end }}

{{/* Shell functions for a script that ends in `exec mosquitto`, so that ${$} is the broker. Kubernetes would turn $$ into $. */}}
{{- define "swale.mosquittoSaving" -}}
# Prints the broker's figures as they change, every two seconds. Takes the options that reach the broker.
figures() {
  while sleep 1 && kill -0 ${$}; do
    mosquitto_sub "$@" -F '%p %t' -t '$SYS/broker/store/messages/count' -t '$SYS/broker/retained messages/count' \
      -t '$SYS/broker/subscriptions/count' -t '$SYS/broker/publish/messages/received' -t '$SYS/broker/bytes/sent' &
    while kill -0 $! && kill -0 ${$}; do sleep 1; done
    kill $! || :
  done 2>/dev/null
}
# Mosquitto can only write all that it holds, and its own timer does so when nothing has changed too. So this has it write
# as soon as messages wait, and within a minute of any other change.
save_when_needed() {
  stored=0 retained=0 subscriptions=0 received=0 saved_waiting=0 saved_received=0 saved_subscriptions=0 rounds=0 has_saved=
  while read -r value topic; do
    case $topic in
      */store/*) stored=$value; continue ;;
      */retained*) retained=$value; continue ;;
      */subscriptions/*) subscriptions=$value; continue ;;
      */received) received=$value; continue ;;
    esac
    # bytes/sent ends each round of figures. By now the last save has renamed its file, which Mosquitto doesn't sync.
    [ -z "$has_saved" ] || sync /data || :
    has_saved= rounds=$((rounds + 1)) waiting=$((stored > retained ? stored - retained : 0))
    is_urgent=$((waiting != saved_waiting || (waiting > 0 && received != saved_received)))
    is_due=$((rounds >= 30 && (received != saved_received || subscriptions != saved_subscriptions)))
    if [ $((is_urgent || is_due)) = 1 ]; then
      kill -USR1 ${$}
      has_saved=yes rounds=0 saved_waiting=$waiting saved_received=$received saved_subscriptions=$subscriptions
    fi
  done
}
{{- end }}

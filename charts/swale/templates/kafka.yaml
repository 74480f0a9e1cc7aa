{{- define "swale.kafkaFiles" -}}
{{- $localPort := .Values.kafka.bundled.localPort -}}
server.properties: |
  process.roles=broker,controller
  node.id=1
  controller.quorum.voters=1@127.0.0.1:9093
  controller.listener.names=CONTROLLER
  # The broker calls itself on LOCAL, since its Service has no endpoint until it is ready.
  inter.broker.listener.name=LOCAL
  listeners=CLIENTS://:9092,CONTROLLER://127.0.0.1:9093,LOCAL://127.0.0.1:{{ $localPort }}
  advertised.listeners=CLIENTS://{{ include "swale.bundledKafka" . }},LOCAL://127.0.0.1:{{ $localPort }}
  listener.security.protocol.map=CLIENTS:PLAINTEXT,CONTROLLER:PLAINTEXT,LOCAL:PLAINTEXT
  # Below the volume's root, where Kafka would take lost+found for a topic.
  log.dirs=/data/kafka
  auto.create.topics.enable=false
  # With no broker to take over, that leaves partitions leaderless while commits go on. Kafka then skips their
  # markers, and the engines would repeat what they had committed.
  controlled.shutdown.enable=false
  offsets.topic.replication.factor=1
  offsets.topic.num.partitions=4
  transaction.state.log.replication.factor=1
  transaction.state.log.min.isr=1
  transaction.state.log.num.partitions=4
  share.coordinator.state.topic.replication.factor=1
  share.coordinator.state.topic.min.isr=1
  group.initial.rebalance.delay.ms=0
  # Only closed segments are compacted, and every commit adds to these two. At 100 MiB, a restart takes long.
  offsets.topic.segment.bytes=16777216
  transaction.state.log.segment.bytes=16777216
  # By default an idle broker syncs a record twice a second, and a file every 5 s, for followers that a lone one lacks.
  metadata.max.idle.interval.ms=0
  replica.high.watermark.checkpoint.interval.ms=60000
  # The operator sets log.retention.bytes to fit the volume. At the defaults, six minutes' writes would come on top.
  log.retention.check.interval.ms=30000
  log.segment.delete.delay.ms=30000
  # Each change of that limit adds to the metadata, of which only closed segments are deleted.
  metadata.log.segment.bytes=16777216
  metadata.max.retention.bytes=33554432
  # The default would take 128 MiB of the heap.
  log.cleaner.dedupe.buffer.size=33554432
  {{- if .Values.kafka.bundled.syncAll }}
  log.flush.interval.messages=1
  {{- end }}
log4j2.properties: |
  appender.console.type=Console
  appender.console.name=console
  appender.console.layout.type=PatternLayout
  appender.console.layout.pattern=%d{ISO8601} %p %c{1} %m%n
  rootLogger.level=WARN
  rootLogger.appenderRef.console.ref=console
  logger.server.name=kafka.server.KafkaRaftServer
  logger.server.level=INFO
{{- end }}

{{- if not (or .Values.kafka.bootstrapServers (include "swale.embedded" .)) }}
{{- $kafka := .Values.kafka.bundled }}
apiVersion: v1
kind: ConfigMap
{{ include "swale.metadata" (list . "kafka" "swale-kafka") }}
data:
  {{- include "swale.kafkaFiles" . | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "swale.metadata" (list . "kafka" "swale-kafka") }}
spec:
  selector:
    {{- include "swale.selector" (list . "kafka") | nindent 4 }}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "swale.metadata" (list . "kafka" "swale-kafka") }}
spec:
  serviceName: swale-kafka
  # Under the default policy, a pod that never gets ready is not replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "kafka") | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $kafka.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $kafka.storage.size }}}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "kafka") | nindent 8 }}
      annotations:
        swale.dev/config-hash: {{ include "swale.kafkaFiles" . | sha256sum | quote }}
    spec:
      {{- include "swale.pod" (list . $kafka) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: kafka
          image: {{ quote $kafka.image }}
          {{- include "swale.container" $kafka | nindent 10 }}
          # Not the image's entry point, which writes to the root file system.
          command:
            - sh
            - -ec
            - |
              [ -e /data/kafka/meta.properties ] || java "$@" kafka.tools.StorageTool format \
                --config /config/server.properties --cluster-id {{ sha256sum .Release.Namespace | trunc 21 }}A
              exec java "$@" kafka.Kafka /config/server.properties
            - kafka
          args:
            - -Xmx{{ $kafka.heap }}
            - -XX:+ExitOnOutOfMemoryError
            # Or the JVM keeps rewriting a file of statistics.
            - -XX:+PerfDisableSharedMem
            {{- range $kafka.javaOptions }}
            - {{ quote . }}
            {{- end }}
            - -Dlog4j2.configurationFile=/config/log4j2.properties
            - -cp
            - /opt/kafka/libs/*
          ports:
            - {name: kafka, containerPort: 9092}
          readinessProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /config}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: swale-kafka}
        # The compression libraries unpack their native code here.
        - name: tmp
          emptyDir: {}
{{- end }}

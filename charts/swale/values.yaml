# The one image that holds both programs. None is published: build it from the Dockerfile.
image:
  repository: swale
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

log:
  # A level, or a list such as info,librdkafka=debug.
  level: info
  # text or json
  format: text

crds:
  # Set to false for every release on a cluster but the first.
  install: true

# A whole site in one pod with a volume, and no Kafka. It takes the values of gateway and console, except for their
# replicas, resources and placement.
embedded:
  enabled: false
  # For how long raw readings are kept, such as 30d. If empty, while there is room.
  keep: ""
  # The most that the data holds. Leave a tenth of the volume free.
  keepMib: 4096
  storage:
    size: 5Gi
    # The cluster's default, if empty.
    className: ""
  resources:
    # There is no limit: state grows with the nodes, and a killed pod would restore the same.
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []

kafka:
  # Your own brokers, as HOST:PORT, separated by commas. If empty, the chart runs the bundled one.
  bootstrapServers: ""
  # The Secrets are in the release's namespace, with the keys that Strimzi gives them.
  tls:
    # For brokers whose certificate is from a public authority. Either Secret turns TLS on too.
    enabled: false
    # With ca.crt, which is trusted in place of the public authorities.
    caSecret: ""
    # With user.crt and user.key, to log in by certificate.
    clientSecret: ""
  sasl:
    mechanism: SCRAM-SHA-512
    username: ""
    # With password. Turns SASL on, but not TLS.
    passwordSecret: ""
  # Any other librdkafka properties: here, or in a Secret with a key for each. Give each in one place only.
  properties: {}
  propertiesSecret: ""
  # One broker, without authentication or replication.
  bundled:
    image: apache/kafka:4.4.0
    heap: 384m
    javaOptions: [-XX:+UseSerialGC]
    # A client on your machine reaches the broker through `kubectl port-forward` of this port.
    localPort: 9094
    # Syncs the engines' state as well as the events, so that a power cut repeats no output. That writes about five times
    # as much. On an SD card, use embedded.enabled in place of Kafka.
    syncAll: true
    storage:
      # The oldest events go when three quarters of it are used.
      size: 8Gi
      # The cluster's default, if empty.
      className: ""
    resources:
      requests: {cpu: 100m, memory: 640Mi}
      limits: {memory: 1Gi}
    nodeSelector: {}
    tolerations: []

# Goes before every topic, group and transactional ID, so that releases can share a Kafka cluster.
topicPrefix: ""

# These shape topics as they are created.
topics:
  # If false, the operator only reports the topics that are missing.
  create: true
  # The same for every topic, and fixed for the life of the release.
  partitions: 4
  # The brokers' default, if null.
  replicas: null
  # If empty, the bundled Kafka keeps events while there is room, and your own brokers for 720h.
  retention: ""

operator:
  # One leads; the others stand by.
  replicas: 1
  # A Sink may mount only the Secrets with the label swale.dev/sink=true. If false, whoever may create a Sink can read them all.
  labelledSecretsOnly: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector: {}
  tolerations: []

# The pods that the operator starts. A resource's spec.runtime.resources overrides these, entry by entry.
engine:
  # Resources that name no pool share the Deployment of this one. If empty, each has its own.
  pool: ""
  resources:
    # About the peak with 10,000 nodes. There is no limit: state grows with the nodes, and a killed pod would restore the same.
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []

gateway:
  replicas: 1
  auth:
    # If false, anyone who reaches the gateway can post.
    enabled: true
    # Your own Secret, in which every key holds a token with full rights, and one is named `token`.
    # If empty, the operator creates swale-tokens once.
    existingSecret: ""
    # Without tokens, the public names at which it answers, beside its Ingress's host. Addresses and local names need no entry.
    allowedHosts: []
  service:
    type: ClusterIP
    port: 8080
  # Places the devices that name no group, such as [{nodes: ["shed-*"], group: yard}].
  groups: []
  # How to read what InfluxDB's clients write, by database or bucket, such as {farm: {nodePointer: location}}.
  influx: {}
  # How many nodes that have been heard only once each sender may have.
  maxNewNodes: 120000
  # On UDP port 5683 of the same Service, without DTLS.
  coap:
    enabled: false
  # On if there is a url, or with mosquitto.enabled.
  mqtt:
    # mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    url: ""
    username: ""
    # Secrets with password; with ca.crt; and with tls.crt and tls.key.
    passwordSecret: ""
    caSecret: ""
    clientSecret: ""
    # One loses the least: several use shared subscriptions, whose costs are in docs/reference/gateway.md.
    replicas: 1
    # Such as [{topic: "farm/{group}/{node}/#"}]; docs/reference/gateway.md has the fields.
    subscriptions: []
  ingress:
    enabled: false
    className: ""
    # Any, if empty.
    host: ""
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# The API and the dashboard.
console:
  enabled: true
  # Each reads Kafka for itself.
  replicas: 1
  auth:
    # Your own Secrets, in which every key holds a token. If empty, the operator creates swale-console-read and
    # swale-console-command once.
    readSecret: ""
    commandSecret: ""
    # If true, anyone who reaches the console can read it. Overriding still takes a token.
    anonymousReading: false
    # With anonymousReading, as the gateway's.
    allowedHosts: []
  # How far back it remembers, and the memory that all series share. Raise the limit below with it.
  history: 24h
  historyMib: 40
  # The Secrets in the uriFrom of the MongoDB Sinks from which it is to read older values.
  archiveSecrets: []
  service:
    type: ClusterIP
    port: 8081
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# HTTPS without an Ingress: the Services swale-gateway-https, port 8443, and swale-console-https, port 8444.
tls:
  # A Secret with tls.crt and tls.key, such as cert-manager keeps. A renewal needs no restart.
  secret: ""
  serviceType: ClusterIP

# An MQTT broker, without TLS. Its users and their passwords are the keys and tokens of the gateway's Secret, and the device tokens.
mosquitto:
  enabled: false
  image: eclipse-mosquitto:2.0.22
  service:
    type: ClusterIP
  # What a device token may use beside its own readings, commands and reports, such as {read: ["cmnd/{node}/#"]}.
  deviceTopics: {read: [], write: []}
  # For each client that is away or slow. Past either, the broker drops messages. A full queue takes its payloads
  # and about 0.5 kB a message, so raise the memory limit with these, and with gateway.mqtt.replicas.
  maxQueuedMessages: 200000
  maxQueuedMib: 64
  storage:
    size: 1Gi
    className: ""
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

agent:
  # The release's, if empty. It must exist, and allow privileged pods.
  namespace: ""
  # A DaemonSet each. A reading's nodeGroupId is the group's name, and its nodeId the node's name.
  groups:
    - name: default
      nodeSelector: {swale.dev/dht20: "true"}
      tolerations: []
      interval: 10s
      # What is wired to each of those nodes; docs/guides/sensor-agent.md has the fields.
      sensors: [{bus: 1}]
      relays: []
      # A device plugin's resources, such as {squat.ai/i2c: 1}. Without any, a group with wired sensors is privileged.
      devices: {}
      # Each is mounted as /etc/swale/secrets/NAME, as for an SNMP device's credentialsFile.
      secrets: []
      # Your own Secret, whose key `token` the agents send. If empty, the operator makes a token for this group alone.
      tokenSecret: ""
      # Reads a model of the DHT20 in place of each real one.
      simulate: false
  # Undelivered readings wait on the node, in HOSTPATH/NAMESPACE/GROUP.
  spool:
    hostPath: /var/lib/swale
    mib: 256
    # If empty, each is synced before the next round. A duration, such as 1m, spares an SD card, and a power cut loses that much.
    flushAfter: ""
  resources:
    requests: {cpu: 5m, memory: 8Mi}
    limits: {memory: 32Mi}

# For the Prometheus operator.
podMonitor:
  enabled: false
  labels: {}

# Closes every port of the release's pods but the gateway's, the console's, the metrics, and the bundled Kafka to Swale's servers.
# It takes a network plugin that enforces NetworkPolicies.
networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach each. Except for Kafka, an empty list is everyone.
  gatewayFrom: []
  consoleFrom: []
  metricsFrom: []
  kafkaFrom: []

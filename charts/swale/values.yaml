# The one image that holds both programs. None is published: build it from the Dockerfile.
image:
  # The image's name, with its registry.
  repository: swale
  # The image's tag. If empty, the chart's appVersion.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
# The Secrets for a private registry, such as `[{name: registry}]`.
imagePullSecrets: []

log:
  # What to log: a level, or a list such as `info,librdkafka=debug`.
  level: info
  # How to write each line: `text` or `json`.
  format: text

crds:
  # Installs the definitions of Swale's kinds. Set it to false for every release on a cluster but the first.
  install: true

# A whole site in one pod with a volume, and no Kafka. It takes the values of gateway and console, except for their
# replicas, resources and placement.
embedded:
  # Runs the site in that one pod.
  enabled: false
  # For how long raw readings are kept, such as 30d. If empty, while there is room.
  keep: ""
  # The most that the data takes, in MiB. Leave a tenth of the volume free.
  keepMib: 4096
  storage:
    # The volume's size.
    size: 5Gi
    # The volume's StorageClass. If empty, the cluster's default.
    className: ""
  resources:
    # There is no limit: state grows with the nodes, and a killed pod would restore the same.
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []

kafka:
  # Your own brokers, as HOST:PORT, separated by commas. If empty, the chart runs the bundled one.
  bootstrapServers: ""
  # The Secrets for TLS and SASL are in the release's namespace, with the keys that Strimzi gives them.
  tls:
    # Turns TLS on, for brokers whose certificate is from a public authority. Either Secret turns it on too.
    enabled: false
    # A Secret with `ca.crt`, which is trusted in place of the public authorities.
    caSecret: ""
    # A Secret with `user.crt` and `user.key`, to log in by certificate.
    clientSecret: ""
  sasl:
    # How to log in with a password.
    mechanism: SCRAM-SHA-512
    # The user to log in as.
    username: ""
    # A Secret with `password`. It turns SASL on, but not TLS.
    passwordSecret: ""
  # Any other librdkafka properties.
  properties: {}
  # A Secret with a key for each such property. Give each property in one place only.
  propertiesSecret: ""
  # The Kafka that the chart runs: one broker, without authentication or replication.
  bundled:
    # The broker's image.
    image: apache/kafka:4.4.0
    # The size of the broker's Java heap.
    heap: 384m
    # Further options for its Java.
    javaOptions: [-XX:+UseSerialGC]
    # A client on your machine reaches the broker through `kubectl port-forward` of this port.
    localPort: 9094
    # Syncs the engines' state as well as the events, so that a power cut repeats no output. That writes about five times
    # as much. On an SD card, use embedded.enabled in place of Kafka.
    syncAll: true
    storage:
      # The volume's size. The oldest events go when three quarters of it are used.
      size: 8Gi
      # The volume's StorageClass. If empty, the cluster's default.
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
  # Whether the operator creates topics. If false, it only reports those that are missing.
  create: true
  # How many partitions every topic has. It is fixed for the life of the release.
  partitions: 4
  # How many brokers keep each topic. If null, the brokers' default.
  replicas: null
  # For how long a topic keeps events. If empty, the bundled Kafka keeps them while there is room, and your own brokers
  # for 960h.
  retention: ""

# The operator turns resources into topics and pods.
operator:
  # How many pods it has. One leads, and the others stand by.
  replicas: 1
  # A Sink may mount only the Secrets with the label swale.dev/sink=true. If false, whoever may create a Sink can read them all.
  labelledSecretsOnly: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector: {}
  tolerations: []

# Engines are the pods that the operator starts to run resources. A resource's `runtime.resources` overrides `resources`
# here, entry by entry.
engine:
  # Resources that name no pool share the Deployment of this pool. If empty, each has its own.
  pool: ""
  resources:
    # About the peak with 10,000 nodes. There is no limit: state grows with the nodes, and a killed pod would restore the same.
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []

# The gateway takes readings from devices, and hands them their commands.
gateway:
  # How many pods serve HTTP and CoAP.
  replicas: 1
  auth:
    # Whether devices need a token. If false, anyone who reaches the gateway can post.
    enabled: true
    # Your own Secret, in which every key holds a token with full rights, and one is named `token`.
    # If empty, the operator creates swale-tokens once.
    existingSecret: ""
    # Without tokens, the public names at which the gateway answers, beside its Ingress's host. Addresses and local
    # names need no entry.
    allowedHosts: []
  service:
    # The Service's type: ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
    # The Service's port for HTTP.
    port: 8080
  # The groups of devices that name none, such as `[{nodes: ["shed-*"], group: yard}]`.
  groups: []
  # How to read what InfluxDB's clients write, by database or bucket, such as `{farm: {nodePointer: location}}`.
  influx: {}
  # How many nodes that have been heard only once each sender may have.
  maxNewNodes: 120000
  coap:
    # Takes readings over CoAP too, on UDP port 5683 of the same Service, without DTLS.
    enabled: false
  # The gateway reads MQTT if there is a `url`, or with `mosquitto.enabled`.
  mqtt:
    # Your own broker, as `mqtt://HOST[:PORT]` or `mqtts://HOST[:PORT]`.
    url: ""
    # The user to log in as.
    username: ""
    # A Secret with `password`.
    passwordSecret: ""
    # A Secret with `ca.crt`, for an authority of your own.
    caSecret: ""
    # A Secret with `tls.crt` and `tls.key`, to log in by certificate.
    clientSecret: ""
    # How many pods read MQTT. One loses the least; docs/reference/gateway.md has the costs of several.
    replicas: 1
    # The topics to read, such as `[{topic: "farm/{group}/{node}/#"}]`; docs/reference/gateway.md has the fields.
    subscriptions: []
  ingress:
    # Adds an Ingress.
    enabled: false
    # The Ingress's class. If empty, the cluster's default.
    className: ""
    # The Ingress's host. If empty, any.
    host: ""
    # The Secret with the Ingress's certificate.
    tlsSecret: ""
    # The Ingress's annotations.
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# The console serves the dashboard and the API.
console:
  # Whether the release has a console.
  enabled: true
  # How many pods it has. Each reads Kafka for itself.
  replicas: 1
  auth:
    # Your own Secret, in which every key holds a token that may read. If empty, the operator creates swale-console-read
    # once.
    readSecret: ""
    # Your own Secret, in which every key holds a token that may also command. If empty, the operator creates
    # swale-console-command once.
    commandSecret: ""
    # If true, anyone who reaches the console can read it. Overriding still takes a token.
    anonymousReading: false
    # With `anonymousReading`, the public names at which the console answers, as for the gateway.
    allowedHosts: []
  # How far back the console remembers.
  history: 24h
  # The memory that all series share, in MiB. Raise the console's memory limit with it.
  historyMib: 40
  # The Secrets in the `uriFrom` of those MongoDB Sinks from which the console is to read older values.
  archiveSecrets: []
  service:
    # The Service's type: ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
    # The Service's port.
    port: 8081
  ingress:
    # Adds an Ingress.
    enabled: false
    # The Ingress's class. If empty, the cluster's default.
    className: ""
    # The Ingress's host. If empty, any.
    host: ""
    # The Secret with the Ingress's certificate.
    tlsSecret: ""
    # The Ingress's annotations.
    annotations: {}
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# HTTPS without an Ingress: the Services swale-gateway-https, port 8443, and swale-console-https, port 8444.
tls:
  # A Secret with `tls.crt` and `tls.key`, such as cert-manager keeps. A renewal needs no restart.
  secret: ""
  # The type of those two Services.
  serviceType: ClusterIP

# An MQTT broker, without TLS. Its users and their passwords are the keys and tokens of the gateway's Secret, and the device tokens.
mosquitto:
  # Runs the broker, and has the gateway read from it.
  enabled: false
  # The broker's image.
  image: eclipse-mosquitto:2.0.22
  service:
    # The Service's type: ClusterIP, NodePort or LoadBalancer.
    type: ClusterIP
  # The topics that a device token may use beside its own readings, commands and reports, such as `{read:
  # ["cmnd/{node}/#"]}`.
  deviceTopics: {read: [], write: []}
  # How many messages wait for each client that is away or slow. Past that, the broker drops messages.
  maxQueuedMessages: 200000
  # The same limit, in MiB of payloads. A full queue takes its payloads and about 0.5 kB a message, so raise the memory
  # limit with these two, and with `gateway.mqtt.replicas`.
  maxQueuedMib: 64
  storage:
    # The volume's size.
    size: 1Gi
    # The volume's StorageClass. If empty, the cluster's default.
    className: ""
  resources:
    requests: {cpu: 10m, memory: 16Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# The sensor agent reads sensors and switches relays that are wired to the cluster's own nodes.
agent:
  # Where the agents run. If empty, the release's namespace. It must exist, and allow privileged pods.
  namespace: ""
  # Each group is a DaemonSet. A reading's nodeGroupId is the group's name, and its nodeId the node's name.
  groups:
    # The group's name.
    - name: default
      nodeSelector: {swale.dev/dht20: "true"}
      tolerations: []
      # The time from one reading to the next.
      interval: 10s
      # What is wired to each of those nodes; docs/reference/sensor-agent.md has the fields.
      sensors: [{bus: 1}]
      # The relays that are wired to each of those nodes.
      relays: []
      # A device plugin's resources, such as `{squat.ai/i2c: 1}`. Without any, a group with wired sensors is privileged.
      devices: {}
      # Secrets to mount, each as /etc/swale/secrets/NAME, as for an SNMP device's `credentialsFile`.
      secrets: []
      # Your own Secret, whose key `token` the agents send. If empty, the operator makes a token for this group alone.
      tokenSecret: ""
      # Reads a model of the DHT20 in place of each real one.
      simulate: false
  spool:
    # Undelivered readings wait on the node, in HOSTPATH/NAMESPACE/GROUP.
    hostPath: /var/lib/swale
    # The most that they take of the disk, in MiB. Past that, the oldest are dropped.
    mib: 256
    # If empty, each waiting reading is on the disk before the next round. A duration, such as 1m, spares an SD card,
    # and a power cut loses that much.
    flushAfter: ""
  resources:
    requests: {cpu: 5m, memory: 8Mi}
    limits: {memory: 32Mi}

# For the Prometheus operator.
podMonitor:
  # Adds a PodMonitor for the release's metrics.
  enabled: false
  # Its labels, by which your Prometheus finds it.
  labels: {}

# Closes every port of the release's pods but the gateway's, the console's, the metrics, and the bundled Kafka to Swale's servers.
# It takes a network plugin that enforces NetworkPolicies.
networkPolicy:
  # Adds the NetworkPolicies.
  enabled: true
  # The NetworkPolicy peers that may reach the gateway. If empty, everyone may.
  gatewayFrom: []
  # The peers that may reach the console. If empty, everyone may.
  consoleFrom: []
  # The peers that may reach the metrics. If empty, everyone may.
  metricsFrom: []
  # The peers that may reach the bundled Kafka, beside Swale's servers. If empty, no others may.
  kafkaFrom: []

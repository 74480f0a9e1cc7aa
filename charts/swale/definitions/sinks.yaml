# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sinks.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Sink
    plural: sinks
    shortNames:
    - snk
    singular: sink
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.microserviceId
      name: ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .status.outputs[0]
      name: Topic
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Writes events to a database, a webhook, MQTT, Home Assistant, e-mail or Alertmanager.
        properties:
          spec:
            description: What to write, and where.
            properties:
              after:
                description: An alert is sent only if it is still firing, and unacknowledged, after this long. By default 0s.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              alertmanager:
                description: Prometheus's Alertmanager, which gets the alerts.
                nullable: true
                properties:
                  credentialsFrom:
                    description: A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  url:
                    description: Its address, such as `http://alertmanager:9093`.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: write it like https://host/path, and keep any password in a Secret
                      rule: self.matches('^https?://[^/@ ]+(/[^ ]*)?$')
                required:
                - url
                type: object
              corrections:
                description: |-
                  Whether a webhook, an MQTT topic or e-mail gets corrections of past values too. By default only those of a
                  window that has a `lateness`.
                nullable: true
                type: boolean
              elasticsearch:
                description: An index of Elasticsearch or OpenSearch.
                nullable: true
                properties:
                  credentialsFrom:
                    description: A Secret with `username` and `password`, or `apiKey`; and with `ca.crt` for an authority of your own.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  index:
                    description: |-
                      An index, an alias or a data stream. If it is absent, Swale creates an index with a mapping for charts. By
                      default swale.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: use up to 63 letters, digits, `.`, `_` and `-`
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                  url:
                    description: The cluster's address, such as `https://search.example:9200`.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: write it like https://host/path, and keep any password in a Secret
                      rule: self.matches('^https?://[^/@ ]+(/[^ ]*)?$')
                required:
                - url
                type: object
              email:
                description: An e-mail for each event, by SMTP.
                nullable: true
                properties:
                  body:
                    description: A template of the message, as plain text.
                    maxLength: 8192
                    nullable: true
                    type: string
                  from:
                    description: The sender's address. By default the Secret's `from`, or its `username`.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  serverFrom:
                    description: A Secret with `host`, and perhaps `port`, `tls`, `username`, `password`, `from` and `ca.crt`.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  subject:
                    description: A template, in which the event's fields are variables.
                    maxLength: 1024
                    nullable: true
                    type: string
                  to:
                    description: Plain addresses, such as night@example.org.
                    items:
                      type: string
                    maxItems: 20
                    minItems: 1
                    type: array
                required:
                - serverFrom
                - to
                type: object
              heartbeat:
                description: A URL that gets a GET only while readings are being processed to the end.
                nullable: true
                properties:
                  every:
                    description: How often the URL is called, at most. By default 1m.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
                  url:
                    description: The URL, if it is no secret. Use this or `urlFrom`.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write it like https://host/path, and keep any password in a Secret
                      rule: self.matches('^https?://[^/@ ]+(/[^ ]*)?$')
                  urlFrom:
                    description: The Secret and the key that hold the URL.
                    nullable: true
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - key
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs either `url` or `urlFrom`, and not both
                  rule: has(self.url) != has(self.urlFrom)
              influxdb:
                description: A database of InfluxDB 1, or a bucket of InfluxDB 2.
                nullable: true
                properties:
                  bucket:
                    description: 'For InfluxDB 2: the bucket, which must exist.'
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  credentialsFrom:
                    description: A Secret with `token`, or `username` and `password`; and with `ca.crt` for an authority of your own.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  database:
                    description: 'For InfluxDB 1: the database, which is created if it is absent. By default swale.'
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: use up to 63 letters, digits, `.`, `_` and `-`
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                  org:
                    description: 'For InfluxDB 2: the organisation that has the bucket.'
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  url:
                    description: The server's address, such as `http://influxdb:8086`.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: write it like https://host/path, and keep any password in a Secret
                      rule: self.matches('^https?://[^/@ ]+(/[^ ]*)?$')
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: give `org` and `bucket` for InfluxDB 2, or `database` for InfluxDB 1
                  rule: has(self.org) == has(self.bucket) && !(has(self.bucket) && has(self.database))
              inputs:
                description: What to write. Each entry has one of the four fields below.
                items:
                  properties:
                    alerts:
                      description: Every resource's alerts of this severity or more, and Swale's own health alerts.
                      enum:
                      - Info
                      - Warning
                      - Critical
                      - null
                      nullable: true
                      type: string
                    deadLetters:
                      description: Every resource's dead letters.
                      nullable: true
                      type: boolean
                    from:
                      description: A resource's results, alerts or commands, as Kind/name. Of a SensorCheck, these are its trusted readings.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: name a resource that gives results, alerts or commands, like Threshold/frost
                        rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast|Threshold|Pattern|AnomalyDetector|Actuator)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
                    quantity:
                      description: All readings of an Ingestion's quantity, those of bad quality included.
                      maxLength: 40
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                  type: object
                  x-kubernetes-validations:
                  - message: 'needs exactly one of `quantity`, `from`, `alerts` and `deadLetters: true`'
                    rule: '[has(self.quantity), has(self.from), has(self.alerts), has(self.deadLetters) && self.deadLetters].exists_one(x, x)'
                maxItems: 50
                minItems: 1
                nullable: true
                type: array
              mongodb:
                description: A collection of MongoDB.
                nullable: true
                properties:
                  collection:
                    description: The collection's name. By default events.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: use up to 63 letters, digits, `.`, `_` and `-`
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                  database:
                    description: The database's name. By default swale.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: use up to 63 letters, digits, `.`, `_` and `-`
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                  expireAfter:
                    description: |-
                      MongoDB deletes a document this long after its time. That holds for the whole collection, so give all Sinks that
                      share one the same. By default never.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
                  uriFrom:
                    description: The Secret and the key that hold the connection string.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - uriFrom
                type: object
              mqtt:
                description: A topic of the site's MQTT broker, or Home Assistant by way of it.
                nullable: true
                properties:
                  body:
                    description: A template of the message. By default the event, as JSON.
                    maxLength: 8192
                    nullable: true
                    type: string
                  homeAssistant:
                    description: 'In place of `topic`: announces an entity for each series to Home Assistant, by MQTT discovery.'
                    nullable: true
                    properties:
                      discoveryPrefix:
                        description: The topic under which Home Assistant looks for entities. By default homeassistant.
                        maxLength: 63
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                      staleAfter:
                        description: A value is unavailable once it is this old, or for a result two windows old if that is more. By default 15m.
                        maxLength: 32
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                          rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
                    type: object
                  topic:
                    description: A template, in which the event's fields are variables.
                    maxLength: 1024
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: needs either `topic`, or `homeAssistant` alone
                  rule: 'has(self.homeAssistant) ? !has(self.topic) && !has(self.body) : has(self.topic)'
              postgresql:
                description: A table of PostgreSQL or TimescaleDB.
                nullable: true
                properties:
                  table:
                    description: As TABLE or SCHEMA.TABLE. It is created if it is absent. By default swale_events.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: use up to 63 letters, digits, `.`, `_` and `-`
                      rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                  uriFrom:
                    description: |-
                      The Secret and the key that hold the connection string. The same Secret may have `ca.crt`, for an authority of
                      your own.
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - uriFrom
                type: object
              repeat:
                description: An alert is sent again at this interval, until it is acknowledged or resolved. By default never.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
              runtime:
                default:
                  replicas: 1
                  resources: {}
                  startFrom: Creation
                  suspend: false
                description: How the resource runs. Nothing here changes its results or its ID.
                properties:
                  acceptIncompleteBefore:
                    description: |-
                      Lets an edit start a running total anew, though its readings from before this date, such as "2026-04-20", are
                      gone.
                    nullable: true
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}$
                    type: string
                  pool:
                    description: |-
                      Resources that name the same pool share a Deployment. With an empty name, the resource has its own. By default
                      the chart's `engine.pool`.
                    nullable: true
                    type: string
                  replicas:
                    default: 1
                    description: How many pods share the work. A pool has as many as the most that a member asks for.
                    format: int32
                    minimum: 0.0
                    type: integer
                  resources:
                    default: {}
                    description: The pods' CPU and memory. What is left out comes from the chart's values.
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: 'The most that each pod may use, such as `{memory: 256Mi}`.'
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        description: 'What each pod is guaranteed, such as `{cpu: 50m, memory: 32Mi}`.'
                        type: object
                    type: object
                  startFrom:
                    default: Creation
                    description: |-
                      Where a new resource starts: at its `Creation`, or at the `Earliest` event that Kafka or the data folder still
                      has.
                    enum:
                    - Creation
                    - Earliest
                    type: string
                  suspend:
                    default: false
                    description: Stops the resource. When it resumes, it carries on where it stopped and skips nothing.
                    type: boolean
                type: object
              webhook:
                description: A URL that gets a POST for each event.
                nullable: true
                properties:
                  body:
                    description: A template, in which the event's fields are variables. By default the event, as JSON.
                    maxLength: 8192
                    nullable: true
                    type: string
                  contentType:
                    description: |-
                      The body's media type. Values are escaped for it: as JSON, a form, XML or HTML. By default JSON or plain text,
                      as the body looks.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  headersFrom:
                    description: A Secret, each of whose keys is a header, such as `Authorization`. The key that `urlFrom` names is left out.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - name
                    type: object
                  maxAge:
                    description: An event that is older than this is not sent, and becomes a dead letter `TooOld`. By default no limit.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
                  redirectIsDelivery:
                    description: Whether the answers 302 and 303 mean that the event has arrived, as Google Apps Script's do. By default false.
                    nullable: true
                    type: boolean
                  summarize:
                    description: |-
                      Whether many alerts, and those that ended before they were sent, go as one summary. By default true if `body`
                      shows `message` and not `id`, as a chat's does.
                    nullable: true
                    type: boolean
                  url:
                    description: The URL, if it is no secret. Use this or `urlFrom`.
                    maxLength: 2048
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: write it like https://host/path, and keep any password in a Secret
                      rule: self.matches('^https?://[^/@ ]+(/[^ ]*)?$')
                  urlFrom:
                    description: The Secret and the key that hold the URL.
                    nullable: true
                    properties:
                      key:
                        description: The key in that Secret.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                      name:
                        description: The Secret's name.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: use up to 63 letters, digits, `.`, `_` and `-`
                          rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                    required:
                    - key
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs either `url` or `urlFrom`, and not both
                  rule: has(self.url) != has(self.urlFrom)
              where:
                description: Which nodes count. By default all.
                nullable: true
                properties:
                  excludeNodes:
                    description: |-
                      These nodes never count. In each of the three lists, `*` stands for any text, and an empty list is the same as
                      none.
                    items:
                      type: string
                    type: array
                  groups:
                    description: Only the nodes in these groups count. By default all.
                    items:
                      type: string
                    type: array
                  nodes:
                    description: Only these nodes count. By default all.
                    items:
                      type: string
                    type: array
                type: object
            type: object
            x-kubernetes-validations:
            - message: needs exactly one of `mongodb`, `elasticsearch`, `postgresql`, `influxdb`, `webhook`, `mqtt`, `email`, `alertmanager` and `heartbeat`
              rule: '[has(self.mongodb), has(self.elasticsearch), has(self.postgresql), has(self.influxdb), has(self.webhook), has(self.mqtt), has(self.email), has(self.alertmanager), has(self.heartbeat)].exists_one(x, x)'
            - message: name at least one input, or none for a heartbeat, which watches every resource
              rule: has(self.inputs) != has(self.heartbeat)
            - message: '`after` and `repeat` go with `webhook`, `mqtt`, `email` or `alertmanager`'
              rule: '!has(self.after) && !has(self.repeat) || has(self.webhook) || has(self.mqtt) || has(self.email) || has(self.alertmanager)'
            - message: '`corrections` goes with `webhook`, `email` or an `mqtt` topic; a database gets them all'
              rule: '!has(self.corrections) || has(self.webhook) || has(self.email) || has(self.mqtt) && has(self.mqtt.topic)'
          status:
            default:
              observedGeneration: -1
            description: What the operator has made of the resource.
            nullable: true
            properties:
              conditions:
                description: Ready, and Reconciling or Stalled while it is not.
                items:
                  description: One aspect of the resource's state.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              historyFrom:
                description: The timestamp from which a window or a Formula computes its history, after an edit or for a running total.
                format: date-time
                nullable: true
                type: string
              inputs:
                description: The topics that it reads.
                items:
                  type: string
                type: array
              lastGoodSpec:
                description: The last spec that could run. It stays in effect while an edit is held back.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              microserviceId:
                description: Names the computation by its parameters. The pods carry it as a label.
                nullable: true
                type: string
              moveTime:
                description: When it last moved into or out of a pool.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes; -1 until the operator has seen the resource.
                format: int64
                type: integer
              outputs:
                description: The topics that it writes, its own first.
                items:
                  type: string
                type: array
              pool:
                description: The pool that it runs in.
                nullable: true
                type: string
              replicas:
                default: 0
                description: How many pods there are.
                format: int32
                type: integer
              selector:
                description: The label selector of those pods.
                nullable: true
                type: string
              siteStart:
                description: When the namespace's first resource started.
                format: date-time
                nullable: true
                type: string
              startTime:
                description: When the present computation began.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Sink
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}

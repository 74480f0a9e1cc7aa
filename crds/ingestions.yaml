# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingestions.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: Ingestion
    plural: ingestions
    shortNames:
    - ingest
    singular: ingestion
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
        description: 'Turns what devices send into measurements: named, converted and checked.'
        properties:
          spec:
            description: Which quantities to accept, and how to read them.
            properties:
              calibrations:
                description: |-
                  Corrections for single sensors. A value is converted to the quantity's unit, multiplied by `scale`, and then
                  `offset` is added.
                items:
                  description: A reading is converted to the quantity's unit, then scaled, and then the offset is added.
                  properties:
                    from:
                      description: |-
                        The first timestamp that it is for, such as 2026-06-01. With `from` or `until` it changes stored readings too.
                        With neither, it holds for what arrives from now on.
                      maxLength: 64
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like 2026-06-01, 2026-06-01T10:00 (both in UTC) or 2026-06-01T10:00+02:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$')
                    nodeGroupId:
                      description: The node's group. By default any.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    nodeId:
                      description: The node's ID. For a reading that a tag renames, it is the tag's `nodeId`.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    offset:
                      description: What is added to the value, in the quantity's unit. By default 0.
                      format: double
                      nullable: true
                      type: number
                    quantity:
                      description: One of this Ingestion's quantities.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                    scale:
                      description: What the value is multiplied by. By default 1.
                      format: double
                      nullable: true
                      type: number
                    unit:
                      description: The unit of this sensor's readings, if they name none.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    until:
                      description: The first timestamp that it is no longer for.
                      maxLength: 64
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like 2026-06-01, 2026-06-01T10:00 (both in UTC) or 2026-06-01T10:00+02:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$')
                  required:
                  - nodeId
                  - quantity
                  type: object
                maxItems: 2000
                nullable: true
                type: array
              dropRepeats:
                description: |-
                  Drops a reading that has the name and value of its node's last, if that is this recent. It is for radios that
                  send each message several times. By default none.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              exclusions:
                description: Readings that are not to be used. They get the quality `Bad`.
                items:
                  description: Gives a node's readings the quality Bad, those that are stored too.
                  properties:
                    from:
                      description: The first timestamp that it is for, such as 2026-06-01. By default the node's first.
                      maxLength: 64
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like 2026-06-01, 2026-06-01T10:00 (both in UTC) or 2026-06-01T10:00+02:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$')
                    nodeGroupId:
                      description: The node's group. By default any.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    nodeId:
                      description: The node's ID. For a reading that a tag renames, it is the tag's `nodeId`.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    quantity:
                      description: One of this Ingestion's quantities. By default all.
                      maxLength: 40
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                    until:
                      description: The first timestamp that it is no longer for. By default no end.
                      maxLength: 64
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: write it like 2026-06-01, 2026-06-01T10:00 (both in UTC) or 2026-06-01T10:00+02:00
                        rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ].+)?$')
                  required:
                  - nodeId
                  type: object
                maxItems: 2000
                nullable: true
                type: array
              maxClockSkew:
                description: How far ahead a device's clock may be before its readings are refused. By default 1m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
              quantities:
                description: The quantities to accept. No other Ingestion in the namespace may have any of them.
                items:
                  description: A quantity, and how its readings are recognised and checked.
                  properties:
                    aliases:
                      description: Other names under which devices send it, in any letter case. `*` stands for any text.
                      items:
                        maxLength: 128
                        type: string
                        x-kubernetes-validations:
                        - message: must have 1 to 128 bytes
                          rule: self != '' && size(bytes(self)) <= 128
                      maxItems: 32
                      type: array
                    missingValues:
                      description: Values by which a logger says that it has no reading. They are compared before conversion.
                      items:
                        format: double
                        type: number
                      type: array
                    name:
                      description: 'The quantity''s name: up to 40 of a-z, 0-9 and `_`, starting with a letter.'
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                    range:
                      description: |-
                        The plausible values, limits included. A reading outside them is stored with the quality `OutOfRange`, and counts in
                        no figure.
                      nullable: true
                      properties:
                        max:
                          description: The highest, in the quantity's unit.
                          format: double
                          nullable: true
                          type: number
                        min:
                          description: The lowest, in the quantity's unit.
                          format: double
                          nullable: true
                          type: number
                      type: object
                      x-kubernetes-validations:
                      - message: min is above max; swap them
                        rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                    states:
                      additionalProperties:
                        format: double
                        type: number
                      description: 'The number for each word that a device may send, such as `{open: 1, closed: 0}`.'
                      maxProperties: 64
                      type: object
                    unit:
                      description: |-
                        Readings are converted to this unit, and one that names no unit is taken to be in it. It may be any text, but
                        only known units convert.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                  required:
                  - name
                  type: object
                maxItems: 200
                minItems: 1
                type: array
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
              tags:
                description: A plant's tag names, each mapped to a quantity and an asset.
                items:
                  description: A name that stands for one quantity of one asset.
                  properties:
                    nodeId:
                      description: The node that the reading is then of. By default the one that sent it.
                      maxLength: 128
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                    quantity:
                      description: One of this Ingestion's quantities.
                      maxLength: 40
                      type: string
                      x-kubernetes-validations:
                      - message: use a-z, 0-9 and _, starting with a letter
                        rule: self.matches('^[a-z][a-z0-9_]*$')
                    tag:
                      description: The name under which the reading comes, in any letter case.
                      maxLength: 128
                      type: string
                      x-kubernetes-validations:
                      - message: must have 1 to 128 bytes
                        rule: self != '' && size(bytes(self)) <= 128
                  required:
                  - quantity
                  - tag
                  type: object
                maxItems: 2000
                nullable: true
                type: array
              unknownQuantities:
                description: |-
                  What becomes of readings that no Ingestion knows: `Discard` only counts them, and `Keep` stores them as dead
                  letters. By default Discard.
                enum:
                - Discard
                - Keep
                - null
                nullable: true
                type: string
            required:
            - quantities
            type: object
            x-kubernetes-validations:
            - message: a name or an alias can mean only one quantity, and is listed once, in any letter case
              rule: '[self.quantities.transformMapEntry(i, q, has(q.aliases), q.aliases.transformMapEntry(j, a, {a.lowerAscii(): i}))].all(known, self.quantities.all(i, q, known[?q.name].orValue(i) == i)) && size(self.quantities.transformMapEntry(i, q, {q.name: 0})) >= 0'
            - message: a tag is listed twice; remove one
              rule: '!has(self.tags) || size(self.tags.transformMapEntry(i, t, {t.tag.lowerAscii(): 0})) >= 0'
            - message: a node has two calibrations of one quantity; merge them, or give one dates
              rule: '!has(self.calibrations) || size(self.calibrations.transformMapEntry(i, c, !has(c.from) && !has(c.until), {c.quantity + ''\n'' + c.nodeId + ''\n'' + (has(c.nodeGroupId) ? c.nodeGroupId : ''''): 0})) >= 0'
            - message: a tag's quantity is not in spec.quantities; add it there
              rule: '!has(self.tags) || [self.quantities.transformMapEntry(i, q, {q.name: 0})].all(known, self.tags.all(t, known[?t.quantity].hasValue()))'
            - message: a calibration's quantity is not in spec.quantities; add it there
              rule: '!has(self.calibrations) || [self.quantities.transformMapEntry(i, q, {q.name: 0})].all(known, self.calibrations.all(c, known[?c.quantity].hasValue()))'
            - message: an exclusion's quantity is not in spec.quantities; add it there
              rule: '!has(self.exclusions) || [self.quantities.transformMapEntry(i, q, {q.name: 0})].all(known, self.exclusions.all(e, !has(e.quantity) || known[?e.quantity].hasValue()))'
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
        title: Ingestion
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

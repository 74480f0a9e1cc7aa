# Generated from crds/src. To renew: SWALE_UPDATE=1 cargo test -p swale-crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: windowedstatistics.swale.dev
spec:
  group: swale.dev
  names:
    categories:
    - swale
    kind: WindowedStatistic
    plural: windowedstatistics
    shortNames:
    - wstat
    singular: windowedstatistic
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
        description: A statistic of the readings, window by window.
        properties:
          spec:
            description: What to sum up, and over which windows.
            properties:
              copyTo:
                description: A topic of your naming that also gets the results.
                maxLength: 200
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use letters, digits, `.`, `_` and `-`, starting with a letter or digit
                  rule: self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')
                - message: is named like Swale's own topics; choose another name
                  rule: '!self.replace(''.'', ''_'').matches(''^(sensor_telemetry_|windowed_|swale_|(sensor_check|schedule|formula|controller|forecast|threshold|pattern|anomaly_detector|actuator)_(.*_)?event$|(notice_event|dead_letter_event|alert_event|swale_health_alert_event|command_event|command_report_event)$)'')'
              emit:
                description: |-
                  `OnClose` gives a result when a window closes. `OnReading` gives the value so far at each reading. By default
                  OnClose.
                enum:
                - OnClose
                - OnReading
                - null
                nullable: true
                type: string
              errorBounds:
                description: 'Adds `bounds` to each result: where it would lie had no reading been lost.'
                nullable: true
                properties:
                  confidence:
                    description: How often the bounds should hold, from 0.5 to 0.99. By default 0.95.
                    format: double
                    maximum: 0.99
                    minimum: 0.5
                    nullable: true
                    type: number
                  model:
                    description: The name of an ErrorModel that was learned for this resource.
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                required:
                - model
                type: object
              from:
                description: Another resource whose results to read, as Kind/name. Use this or `quantity`.
                maxLength: 100
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: name a resource that gives results, like WindowedAverage/house
                  rule: self.matches('^(SensorCheck|WindowedAverage|WindowedStatistic|Schedule|Formula|Controller|Forecast)/[a-z0-9]([a-z0-9-]*[a-z0-9])?([.][a-z0-9]([a-z0-9-]*[a-z0-9])?)*$') && !self.matches('/.{64}')
              groupBy:
                description: |-
                  Whether to give one result for `All` nodes, for each `Group`, or for each `Node`. By default `Node`, or as the
                  source in `from`.
                enum:
                - All
                - Group
                - Node
                - null
                nullable: true
                type: string
              hold:
                description: '`Integral` and `TimeMean` need it: a value stays in force until the next, and for this long at most.'
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              minimumCoverage:
                description: |-
                  With `hold`: a window gives a notice in place of a result if values were in force for less than this share of
                  it. By default 0.
                format: double
                maximum: 1.0
                minimum: 0.0
                nullable: true
                type: number
              minimumNodes:
                description: 'The quorum: a window with readings of fewer nodes gives a notice in place of a result. By default 1.'
                format: int32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              name:
                description: The name of the result. By default the source's.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use a-z, 0-9 and _, starting with a letter
                  rule: self.matches('^[a-z][a-z0-9_]*$')
              of:
                description: |-
                  An expression of `value`, `nodeId` and `nodeGroupId`, which is applied to each reading first. A condition counts
                  as 1 or 0. By default value.
                maxLength: 1024
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: is empty
                  rule: self != ''
              over:
                description: Whether the statistic takes all readings of the window, or only the latest of each node. By default AllReadings.
                enum:
                - AllReadings
                - LatestPerNode
                - null
                nullable: true
                type: string
              per:
                description: 'An `Integral`''s unit of time: watts with `per: 1h` give watt-hours. By default 1s.'
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be whole milliseconds, above 0s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                  rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000 == 0
              quantity:
                description: The quantity to read, which a Splitter must give. Use this or `from`.
                maxLength: 40
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: use a-z, 0-9 and _, starting with a letter
                  rule: self.matches('^[a-z][a-z0-9_]*$')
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
              statistic:
                description: What to compute.
                enum:
                - Mean
                - Min
                - Max
                - Sum
                - Count
                - StandardDeviation
                - Median
                - Increase
                - Integral
                - TimeMean
                - CircularMean
                - First
                - Last
                type: string
              unit:
                description: |-
                  A label for the result's unit. Nothing is converted. By default the source's, or none for `Count`, `Integral`
                  and `of`.
                maxLength: 128
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must have 1 to 128 bytes
                  rule: self != '' && size(bytes(self)) <= 128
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
              window:
                description: The spans of time to compute over. It needs one of `size`, `days`, `weeks`, `months` and `gap`.
                properties:
                  closed:
                    description: |-
                      Whether a window holds the reading at its very `Start` or the one at its very `End`. Use `End` for loggers that
                      stamp an interval at its end. Not for sliding or gap windows. By default Start.
                    enum:
                    - Start
                    - End
                    - null
                    nullable: true
                    type: string
                  days:
                    description: The length of a window in calendar days, from midnight to midnight.
                    format: int32
                    maximum: 366.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  gap:
                    description: A window lasts until the readings pause for this long, in whole seconds.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
                  grace:
                    description: How long after its end a window waits for readings. By default 5s.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
                  hop:
                    description: |-
                      The time from one window's start to the next, in whole seconds. It is at most the size, and at least 1/1,440 of
                      it. By default the size.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
                  lateness:
                    description: How long after its grace a window can still be corrected. With 0s it never is. By default no limit.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole milliseconds; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 0 && int(duration(self)) % 1000000 == 0
                  months:
                    description: The length of a window in calendar months. With 3 the windows are quarters, and with 12 years.
                    format: int32
                    maximum: 12.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  since:
                    description: Each day's result covers all from this local date, such as "2026-03-15". "03-15" starts again each year.
                    nullable: true
                    pattern: ^([0-9]{4}-)?[0-9]{2}-[0-9]{2}$
                    type: string
                  size:
                    description: |-
                      The length of a window, in whole seconds. Windows are counted from 1970-01-01 in UTC, so one of 1h starts on
                      UTC's full hour.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be whole seconds, from 1s; write it like 90s, 5m or 1h30m (there is no unit for days), up to 87600h
                      rule: self.matches('^(0|([0-9]+([.][0-9]*)?(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) <= duration('87600h') && int(duration(self)) >= 1 && int(duration(self)) % 1000000000 == 0
                  sliding:
                    description: Gives a result at each reading, for the `size` that ends with that reading. By default false.
                    nullable: true
                    type: boolean
                  startsAt:
                    description: The local time at which each day starts, such as "09:00". By default midnight.
                    nullable: true
                    pattern: ^([01]?[0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  time:
                    description: |-
                      `Event` places a reading by its timestamp. `Ingestion` places it by the time at which it arrived, for devices
                      with poor clocks. By default Event.
                    enum:
                    - Event
                    - Ingestion
                    - null
                    nullable: true
                    type: string
                  timeZone:
                    description: The time zone of `days`, `weeks` or `months`, such as Europe/Athens. By default UTC.
                    maxLength: 128
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must have 1 to 128 bytes
                      rule: self != '' && size(bytes(self)) <= 128
                  weeks:
                    description: The length of a window in calendar weeks, from Monday to Sunday.
                    format: int32
                    maximum: 52.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: '`since` goes with `days: 1`'
                  rule: '!has(self.since) || self.?days.orValue(0) == 1'
                - message: '`startsAt` goes with days, weeks or months'
                  rule: '!has(self.startsAt) || has(self.days) || has(self.weeks) || has(self.months)'
                - message: sliding and gap windows are placed by their readings; leave `closed` out
                  rule: self.?closed.orValue('Start') == 'Start' || !has(self.gap) && !self.?sliding.orValue(false)
                - message: needs one of `size`, `days`, `weeks`, `months` and `gap`
                  rule: '(has(self.size) ? 1 : 0) + (has(self.days) ? 1 : 0) + (has(self.weeks) ? 1 : 0) + (has(self.months) ? 1 : 0) + (has(self.gap) ? 1 : 0) == 1'
                - message: a hop goes with a size, and not with sliding
                  rule: '!has(self.hop) || has(self.size) && !self.?sliding.orValue(false)'
                - message: sliding needs a size
                  rule: '!self.?sliding.orValue(false) || has(self.size)'
                - message: a timeZone goes with days, weeks or months
                  rule: '!has(self.timeZone) || has(self.days) || has(self.weeks) || has(self.months)'
                - message: sliding windows are never corrected; raise grace in place of lateness
                  rule: '!has(self.lateness) || duration(self.lateness) == duration(''0s'') || !self.?sliding.orValue(false)'
                - message: the hop is longer than the size; shorten it
                  rule: '!has(self.hop) || !has(self.size) || duration(self.hop) <= duration(self.size)'
                - message: the hop puts a reading in over 1440 windows; lengthen it
                  rule: '!has(self.hop) || !has(self.size) || duration(self.size).getSeconds() <= 1440 * duration(self.hop).getSeconds()'
            required:
            - statistic
            - window
            type: object
            x-kubernetes-validations:
            - message: Integral and TimeMean need `hold`, the longest that a value stays in force; other statistics take none
              rule: has(self.hold) == (self.statistic in ['Integral', 'TimeMean'])
            - message: '`per` goes with Integral'
              rule: '!has(self.per) || self.statistic == ''Integral'''
            - message: '`minimumCoverage` goes with `hold`'
              rule: '!has(self.minimumCoverage) || has(self.hold)'
            - message: Increase, Integral and TimeMean need all of a node's readings; leave `over` out
              rule: self.?over.orValue('') != 'LatestPerNode' || !(self.statistic in ['Increase', 'Integral', 'TimeMean'])
            - message: needs either `quantity` or `from`, and not both
              rule: has(self.quantity) != has(self.from)
            - message: 'minimumNodes can never be met with groupBy: Node; use 1, or group by Group or All'
              rule: 'self.?groupBy.orValue(has(self.quantity) ? ''Node'' : '''') != ''Node'' || self.?minimumNodes.orValue(1) == 1'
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
        title: WindowedStatistic
        type: object
        x-kubernetes-validations:
        - message: a name has up to 63 characters
          rule: size(self.metadata.name) <= 63
        - message: 'spec.from: a resource can''t read itself'
          rule: '!has(self.spec.from) || self.spec.from != ''WindowedStatistic/'' + self.metadata.name'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.runtime.replicas
        statusReplicasPath: .status.replicas
      status: {}

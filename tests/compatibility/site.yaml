# Every kind, and every shape of state. readings.rs has its readings.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: site}
spec:
  quantities: [{name: t, unit: celsius, range: {min: -30, max: 60}}, {name: rh, unit: percent}]
  unknownQuantities: Keep
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: site}
spec: {quantities: [t, rh]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata: {name: house}
spec: {quantity: t, groupBy: Group, minimumNodes: 2, window: {size: 4h, hop: 2h, grace: 30m, lateness: 8h}}
---
apiVersion: swale.dev/v1alpha1
kind: ErrorModel
metadata: {name: site}
spec:
  microserviceId: w_avg_t_14400_14400_1
  expectedReadings: 3
  tree:
    - {feature: RecentDeviation, atMost: 2, otherwise: 2}
    - {errors: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]}
    - {errors: [1, 2, 3, 4, 5, 6, 7]}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedAverage
metadata: {name: bounded}
spec: {quantity: t, window: {size: 4h}, errorBounds: {model: site}, copyTo: mine}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: daily}
spec: {from: WindowedAverage/house, statistic: Median, window: {days: 1, timeZone: America/Lima}}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: until-a-pause}
spec: {quantity: t, statistic: StandardDeviation, window: {gap: 2h}}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: sliding}
spec: {quantity: rh, statistic: Sum, window: {size: 7h, sliding: true}}
---
apiVersion: swale.dev/v1alpha1
kind: Formula
metadata: {name: dew-point}
spec:
  name: dew_point
  inputs: {t: {quantity: t}, rh: {quantity: rh}}
  tolerance: 1h
  expression: t - (100 - rh) / 5
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: hot}
spec: {quantity: t, above: 30, hysteresis: 1, for: 2h}
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: degree-days}
spec: {quantity: t, statistic: Integral, of: "max(value - 10, 0)", hold: 2h, per: 24h, window: {days: 1, since: "01-01"}}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: muggy}
spec:
  inputs: {t: {quantity: t, hold: 3h}, rh: {quantity: rh, hold: 3h}}
  condition: t > 20 && rh > 40
  for: 90m
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata: {name: cools-down}
spec:
  steps:
    - {name: hot, quantity: t, condition: value > 30, times: 2}
    - {name: cool, quantity: t, condition: value < hot.value - 8}
  within: 12h
  grace: 30m
---
apiVersion: swale.dev/v1alpha1
kind: Pattern
metadata: {name: silent}
spec: {quantity: t, silentFor: 3h}
---
apiVersion: swale.dev/v1alpha1
kind: AnomalyDetector
metadata: {name: unusual}
spec: {quantity: t, interval: 1h, period: 4h, history: 24h, every: 4h, minimumDeviation: 5}
---
apiVersion: swale.dev/v1alpha1
kind: AnomalyDetector
metadata: {name: extreme}
spec: {quantity: t, sensitivity: High}
---
apiVersion: swale.dev/v1alpha1
kind: SensorCheck
metadata: {name: trusted}
spec: {quantity: t, tolerance: 5}
---
apiVersion: swale.dev/v1alpha1
kind: Forecast
metadata: {name: soon}
spec: {quantity: t, ahead: 1h}
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: vent}
spec: {from: Threshold/hot, device: vent, onFiring: open, onResolved: close, minInterval: 10h, ttl: 24h}
---
apiVersion: swale.dev/v1alpha1
kind: Controller
metadata: {name: cooling}
spec: {quantity: t, groupBy: Group, setPoint: {value: 22}, action: Lower, band: 20, integralTime: 12h}
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: fan}
spec: {from: Controller/cooling, device: fan, onFiring: "on", onResolved: "off", cycle: 4h, minInterval: 30m, ttl: 24h}
---
apiVersion: swale.dev/v1alpha1
kind: Sink
metadata: {name: pager}
spec:
  inputs: [{from: Threshold/hot}, {from: Pattern/silent}]
  webhook: {urlFrom: {name: pager, key: url}}
---
apiVersion: swale.dev/v1alpha1
kind: Inventory
metadata: {name: former}
spec:
  nodes:
    - {id: z, label: Old bench, silentAfter: 2h, devices: [{id: "0x01"}], retired: "2025-05-01"}
---
apiVersion: swale.dev/v1alpha1
kind: Report
metadata: {name: record}
spec: {every: Month, inputs: [{quantity: t}, {from: Threshold/hot}]}

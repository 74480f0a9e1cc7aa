apiVersion: swale.dev/v1alpha1
kind: Schedule
metadata: {name: watering-times}
spec:
  groups: [field]
  timeZone: Europe/Amsterdam
  periods: [{from: "06:00", for: 10m, value: 1}, {from: "18:00", for: 5m, value: 1}]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: recent-rain}
spec: {quantity: rain, statistic: Increase, window: {size: 8h, hop: 10m}}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: time-to-water}
spec:
  inputs: {due: {from: Schedule/watering-times}, mm: {from: WindowedStatistic/recent-rain, group: outside, hold: 15m, otherwise: 0}}
  condition: due > 0 && mm < 2
  severity: Info
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: sprinkler}
spec: {from: Threshold/time-to-water, device: sprinkler, onFiring: "ON", onResolved: "OFF"}

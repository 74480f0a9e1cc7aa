apiVersion: swale.dev/v1alpha1
kind: Forecast
metadata: {name: frost}
spec:
  quantity: temperature
  ahead: 2h
  where: {groups: [outside]}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: frost-warning}
spec:
  from: Forecast/frost
  below: 0
  when: Possibly
  hysteresis: 1

apiVersion: swale.dev/v1alpha1
kind: Controller
metadata: {name: propagator}
spec:
  quantity: temperature
  groupBy: Group
  setPoint: {value: 22}
  band: 8
  integralTime: 90m
  where: {groups: [propagator]}
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: heating-mat}
spec:
  from: Controller/propagator
  device: heating-mat
  onFiring: "ON"
  onResolved: "OFF"
  cycle: 6m
  minInterval: 30s

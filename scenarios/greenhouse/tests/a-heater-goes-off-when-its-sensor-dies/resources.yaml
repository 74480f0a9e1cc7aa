apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: greenhouse}
spec:
  quantities: [{name: temperature, unit: celsius}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: greenhouse}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: frost}
spec: {quantity: temperature, below: 2}
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: heater}
spec:
  from: Threshold/frost
  device: heater
  onFiring: "ON"
  onResolved: "OFF"
  ttl: 2h
  onSilence: {after: 30m, command: "OFF"}

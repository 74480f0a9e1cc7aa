apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: site
spec:
  quantities: [{name: temperature}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: site
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: too-hot
spec:
  quantity: temperature
  above: 28
  hysteresis: 2
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata:
  name: roof-vent
spec:
  from: Threshold/too-hot
  device: roof-vent
  onFiring: open
  onResolved: close
  minInterval: 2m

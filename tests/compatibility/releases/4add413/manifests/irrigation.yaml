# Soil probes report through a field's gateway, which is told when a battery is low or the soil too wet.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: irrigation
spec:
  quantities:
    - {name: soil_moisture, unit: percent, range: {min: 0, max: 100}}
    - {name: battery, unit: V}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: irrigation
spec:
  quantities: [soil_moisture, battery]
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: too-wet
spec:
  quantity: soil_moisture
  above: 45
  hysteresis: 5
  for: 10m
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: low-battery
spec:
  quantity: battery
  below: 3.3
  hysteresis: 0.2
  severity: Info
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata:
  name: valve
spec:
  from: Threshold/too-wet
  device: valve
  onFiring: hold
  onResolved: water
  onSilence: {after: 1h, command: hold}
  ttl: 1h
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata:
  name: battery-lamp
spec:
  from: Threshold/low-battery
  device: battery-lamp
  onFiring: "on"
  onResolved: "off"
  onSilence: {after: 1h, command: "on"}
  ttl: 1h

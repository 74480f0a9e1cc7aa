# Hourly groundwater readings. A conductivity of zero is in range, so a probe that has run dry is the detector's to find.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: boreholes
spec:
  quantities:
    - {name: conductivity, unit: µS/cm, range: {min: 0, max: 10000}}
    - {name: ph, unit: pH, range: {min: 4, max: 10}}
    - {name: water_level, unit: m, range: {min: 0, max: 200}}
    - {name: water_temperature, unit: celsius, range: {min: 0, max: 30}}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: boreholes
spec:
  quantities: [conductivity]
---
apiVersion: swale.dev/v1alpha1
kind: AnomalyDetector
metadata:
  name: conductivity
spec:
  quantity: conductivity

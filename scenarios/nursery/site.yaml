apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
    - {name: humidity, unit: percent}
    - {name: par, unit: µmol/m²/s}
    - {name: radiation, unit: W/m²}
    - {name: rain, unit: mm}
    - {name: raining}
    - {name: water, unit: L}
    - {name: wind, unit: m/s}
    - {name: wind_direction, unit: degrees}
    - {name: door, aliases: [contact], states: {open: 1, closed: 0}}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature, humidity, par, radiation, rain, raining, water, wind, wind_direction, door]

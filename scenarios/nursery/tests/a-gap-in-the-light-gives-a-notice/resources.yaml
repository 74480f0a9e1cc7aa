apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: par, unit: µmol/m²/s}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [par]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: daily-light}
spec:
  quantity: par
  statistic: Integral
  of: value / 1000000
  hold: 30m
  minimumCoverage: 0.95
  name: dli
  unit: mol/m²
  window: {days: 1, timeZone: Europe/Amsterdam}

apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: temperature, unit: celsius}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: degree-days}
spec:
  quantity: temperature
  statistic: Integral
  of: max(value - 10, 0)
  per: 24h
  hold: 2h
  name: degree_days
  unit: °C·d
  window: {days: 1, timeZone: Europe/Amsterdam, since: "2026-03-15"}

apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities:
    - {name: wind_direction, unit: degrees}
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [wind_direction]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: wind-direction}
spec:
  quantity: wind_direction
  statistic: CircularMean
  window: {size: 10m}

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
kind: WindowedStatistic
metadata:
  name: daily
spec:
  quantity: temperature
  statistic: Max
  window: {days: 1, timeZone: Europe/Athens}
  copyTo: daily

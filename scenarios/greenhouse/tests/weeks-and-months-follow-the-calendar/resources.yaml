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
  name: weekly
spec:
  quantity: temperature
  statistic: Sum
  window: {weeks: 1, timeZone: Europe/Athens}
  copyTo: weekly
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: monthly
spec:
  quantity: temperature
  statistic: Sum
  window: {months: 1, timeZone: Europe/Athens}
  copyTo: monthly
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: quarterly
spec:
  quantity: temperature
  statistic: Sum
  window: {months: 3, timeZone: Europe/Athens}
  copyTo: quarterly

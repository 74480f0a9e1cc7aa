# Each day's lowest and highest temperature in the house.
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: daily-minimum
spec:
  quantity: temperature
  statistic: Min
  window: {days: 1, timeZone: Europe/Amsterdam}
  groupBy: Group
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: daily-maximum
spec:
  quantity: temperature
  statistic: Max
  window: {days: 1, timeZone: Europe/Amsterdam}
  groupBy: Group

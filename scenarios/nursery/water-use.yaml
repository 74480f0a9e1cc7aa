apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: water-use}
spec:
  quantity: water
  statistic: Increase
  window: {days: 1, timeZone: Europe/Amsterdam}

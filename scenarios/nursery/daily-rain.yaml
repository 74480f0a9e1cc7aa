apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: daily-rain}
spec:
  quantity: rain
  statistic: Increase
  window: {days: 1, timeZone: Europe/Amsterdam}

apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata: {name: rain-day}
spec:
  quantity: rain
  statistic: Increase
  window: {days: 1, startsAt: "09:00", closed: End}

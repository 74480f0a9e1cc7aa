# A worker's stress, as the mean of the last ten LF/HF ratios of heart-rate variability, one a minute.
# The radio loses some, so the alert comes when the true mean may be past the limit.
apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata:
  name: fatigue
spec:
  quantities: [{name: lf_hf_ratio}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata:
  name: fatigue
spec:
  quantities: [lf_hf_ratio]
---
apiVersion: swale.dev/v1alpha1
kind: WindowedStatistic
metadata:
  name: stress
spec:
  quantity: lf_hf_ratio
  statistic: Mean
  window: {size: 10m, sliding: true}
  errorBounds: {model: stress, confidence: 0.95}
---
apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata:
  name: take-a-break
spec:
  from: WindowedStatistic/stress
  above: 4
  hysteresis: 0.5
  when: Possibly

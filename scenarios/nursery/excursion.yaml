apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: excursion}
spec:
  quantity: temperature
  above: 8
  below: 2
  severity: Critical
  where: {groups: [cold-store]}

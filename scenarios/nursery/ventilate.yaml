apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: ventilate}
spec:
  inputs:
    t: {quantity: temperature}
    wind: {quantity: wind, group: outside, hold: 10m}
    rain: {quantity: raining, group: outside, hold: 24h}
  condition: t > 26 && wind < 8 && rain == 0
  resolveWhen: t < 24 || wind > 10 || rain == 1
  severity: Info
  where: {groups: ["house-*"]}

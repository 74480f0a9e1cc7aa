apiVersion: swale.dev/v1alpha1
kind: Threshold
metadata: {name: too-cold}
spec:
  inputs: {t: {quantity: temperature}}
  location: {latitude: 52.0, longitude: 4.3}
  constants:
    day: {"*": 18, house-2: 20}
    night: {"*": 12}
  condition: "t < (sunElevation > 0 ? day : night)"
  where: {groups: ["house-*"]}

apiVersion: swale.dev/v1alpha1
kind: Ingestion
metadata: {name: nursery}
spec:
  quantities: [{name: temperature, unit: celsius}]
---
apiVersion: swale.dev/v1alpha1
kind: Splitter
metadata: {name: nursery}
spec:
  quantities: [temperature]
---
apiVersion: swale.dev/v1alpha1
kind: Controller
metadata: {name: pipe-heat}
spec:
  quantity: temperature
  groupBy: Group
  setPoint: {value: 18}
  band: 6
  integralTime: 60m
  where: {groups: ["house-*"]}
---
apiVersion: swale.dev/v1alpha1
kind: Actuator
metadata: {name: heating-valve}
spec:
  from: Controller/pipe-heat
  device: heating-valve
  command: "{{ value | round }}"
  deadband: 2
  onSilence: {after: 10m, command: "20"}

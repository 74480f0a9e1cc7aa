apiVersion: v1
kind: ServiceAccount
metadata:
  name: swale-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "operator") | nindent 4 }}
---
{{- $plurals := list }}
{{- $statuses := list }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $plural := ($.Files.Get $path | fromYaml).spec.names.plural }}
{{- $plurals = append $plurals $plural }}
{{- $statuses = append $statuses (printf "%s/status" $plural) }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swale-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "operator") | nindent 4 }}
rules:
  - apiGroups: [swale.dev]
    resources: {{ toJson $plurals }}
    verbs: [list, watch]
  - apiGroups: [swale.dev]
    resources: {{ toJson $statuses }}
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: swale-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "operator") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: swale-operator}
subjects:
  - {kind: ServiceAccount, name: swale-operator, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: swale-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "swale.labels" (list . "operator") | nindent 4 }}
spec:
  # Two operators with different settings would undo each other's work.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "swale.selector" (list . "operator") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "swale.selector" (list . "operator") | nindent 8 }}
    spec:
      {{- include "swale.pod" (list . .Values.operator) | nindent 6 }}
      serviceAccountName: swale-operator
      volumes:
        {{- include "swale.kafkaVolume" . | nindent 8 }}
      containers:
        - name: operator
          {{- include "swale.server" (list . .Values.operator) | nindent 10 }}
          args:
            - operator
            - {{ print "--topic-prefix=" .Values.topicPrefix | quote }}
            - --topics-create={{ .Values.topics.create }}
            - --topics-partitions={{ .Values.topics.partitions }}
            - --topics-retention={{ .Values.topics.retention }}
            {{- with .Values.topics.replicas }}
            - --topics-replicas={{ . }}
            {{- end }}
            - {{ include "swale.enginePod" . | fromYaml | toJson | print "--engine-pod=" | quote }}
          ports:
            - {name: metrics, containerPort: 9090}

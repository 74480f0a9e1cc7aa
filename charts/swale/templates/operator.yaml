{{- $tokens := include "swale.tokenSecret" . }}
{{- $created := list }}
{{- if and $tokens (not .Values.gateway.auth.existingSecret) }}{{ $created = append $created $tokens }}{{ end }}
{{- range $use := list "read" "command" }}
{{- if and $.Values.console.enabled (not (get $.Values.console.auth (print $use "Secret"))) }}
{{- $created = append $created (print "swale-console-" $use) }}
{{- end }}
{{- end }}
{{- $agents := .Values.agent.namespace | default .Release.Namespace }}
{{- /* The groups of agents for which the operator makes a token, and the Secrets of those. */}}
{{- $groups := list }}
{{- $groupSecrets := list }}
{{- range .Values.agent.groups }}
{{- if and $tokens (not .tokenSecret) }}
{{- $groups = append $groups .name }}
{{- $groupSecrets = append $groupSecrets (printf "swale-agent-%s-token" .name) }}
{{- end }}
{{- end }}
{{- $areAgentsApart := ne $agents .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
{{ include "swale.metadata" (list . "operator" "swale-operator") }}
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
{{ include "swale.metadata" (list . "operator" "swale-operator") }}
rules:
  - apiGroups: [swale.dev]
    resources: {{ toJson $plurals }}
    verbs: [list, watch]
  - apiGroups: [swale.dev]
    resources: {{ toJson $statuses }}
    verbs: [patch]
  - {apiGroups: [swale.dev], resources: [healthchecks], verbs: [create]}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch, create, patch, delete]
  # A patch makes the kubelet bring a pool or a site its new plan at once.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  {{- if include "swale.embedded" . }}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [swale-site], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [swale-plan], verbs: [get]}
  {{- end }}
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # `create` can't be limited to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [swale-operator]
    verbs: [get, patch]
  {{- with concat $created ($areAgentsApart | ternary list $groupSecrets) }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
  {{- if $tokens }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [swale-agent-tokens, swale-device-tokens]
    verbs: [get, update]
  {{- end }}
  {{- if .Values.operator.labelledSecretsOnly }}
  # To see their labels. Kubernetes has no right to a Secret's metadata alone, though that is all that the operator asks for.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  {{- end }}
  {{- if or $created $tokens }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "swale.metadata" (list . "operator" "swale-operator") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: swale-operator}
subjects:
  - {kind: ServiceAccount, name: swale-operator, namespace: {{ .Release.Namespace | quote }}}
{{- if and $areAgentsApart $groups }}
{{- $role := printf "swale-operator-of-%s" .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $role }}, namespace: {{ quote $agents }}}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson $groupSecrets }}, verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $role }}, namespace: {{ quote $agents }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: swale-operator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "swale.metadata" (list . "operator" "swale-operator") }}
spec:
  replicas: {{ .Values.operator.replicas }}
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
        {{- if .Values.console.enabled }}
        # For `swale override` in this pod. It is optional, since the operator itself may be the one to create it.
        - {name: command, secret: {secretName: {{ .Values.console.auth.commandSecret | default "swale-console-command" | quote }}, optional: true}}
        {{- end }}
      containers:
        - name: operator
          {{- /* It mostly waits, so a thread and a heap for each of the node's cores would only take memory. */}}
          {{- $oneThread := dict "name" "TOKIO_WORKER_THREADS" "value" "1" }}
          {{- $oneHeap := dict "name" "MALLOC_ARENA_MAX" "value" "1" }}
          {{- $server := list . .Values.operator $oneThread $oneHeap }}
          {{- if .Values.console.enabled }}
          {{- $console := printf "http://swale-console.%s.svc:%v" .Release.Namespace .Values.console.service.port }}
          {{- $server = append $server (dict "name" "SWALE_CONSOLE_URL" "value" $console) }}
          {{- $server = append $server (dict "name" "SWALE_TOKEN_FILE" "value" "/etc/swale/command") }}
          {{- end }}
          {{- $gateway := printf "http://swale-gateway.%s.svc:%v" .Release.Namespace .Values.gateway.service.port }}
          {{- $server = append $server (dict "name" "SWALE_GATEWAY" "value" $gateway) }}
          {{- include "swale.server" $server | nindent 10 }}
            {{- if .Values.console.enabled }}
            - {name: command, mountPath: /etc/swale/command, readOnly: true}
            {{- end }}
          args:
            - operator
            {{- range $created }}
            - --create-secret={{ . }}
            {{- end }}
            {{- if $tokens }}
            - --hash-device-tokens
            - --agent-namespace={{ $agents }}
            {{- end }}
            {{- range $groups }}
            - --agent-group={{ . }}
            {{- end }}
            {{- if .Values.operator.labelledSecretsOnly }}
            - --labelled-secrets-only
            {{- end }}
            - --topics-create={{ .Values.topics.create }}
            - --topics-partitions={{ .Values.topics.partitions }}
            {{- with .Values.topics.retention }}
            - --topics-retention={{ . }}
            {{- end }}
            {{- if include "swale.embedded" . }}
            - --embedded
            {{- else if not .Values.kafka.bootstrapServers }}
            - --topics-sync
            - --topics-volume={{ .Values.kafka.bundled.storage.size }}
            {{- end }}
            {{- with .Values.engine.pool }}
            - --engine-pool={{ . }}
            {{- end }}
            {{- with .Values.topics.replicas }}
            - --topics-replicas={{ . }}
            {{- end }}
            - {{ include "swale.enginePod" . | fromYaml | toJson | print "--engine-pod=" | quote }}
          ports:
            - {name: metrics, containerPort: 9090}

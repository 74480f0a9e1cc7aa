{{- /*
Refuses the upgrade that turns labelledSecretsOnly on while it would stop a Sink. It renders nothing. Where `lookup` has no
cluster, as under `helm template` and Argo CD, it passes, and the Sink's status gives the same command.
*/}}
{{- $namespace := .Release.Namespace }}
{{- if and .Values.operator.labelledSecretsOnly (.Capabilities.APIVersions.Has "swale.dev/v1alpha1/Sink") }}
{{- $operator := lookup "apps/v1" "Deployment" $namespace "swale-operator" }}
{{- if not (contains "--labelled-secrets-only" (toJson $operator.spec)) }}
{{- $sinks := list }}
{{- $secrets := list }}
{{- range $sink := (lookup "swale.dev/v1alpha1" "Sink" $namespace "").items }}
{{- /* While an edit is held back, it is the last good spec that runs. */}}
{{- range $destination := concat (values $sink.spec) (values (($sink.status).lastGoodSpec | default dict)) }}
{{- if kindIs "map" $destination }}
{{- /* Each field that names a Secret is like urlFrom: {name: NAME}. */}}
{{- range $field, $reference := $destination }}
{{- if and (hasSuffix "From" $field) (kindIs "map" $reference) }}
{{- $secret := lookup "v1" "Secret" $namespace $reference.name }}
{{- if and $secret.metadata (ne (dig "metadata" "labels" "swale.dev/sink" "" $secret) "true") }}
{{- $sinks = append $sinks (print "Sink/" $sink.metadata.name) }}
{{- $secrets = append $secrets $reference.name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $secrets }}
{{- $stopped := $sinks | uniq | sortAlpha | join ", " }}
{{- $command := printf "kubectl -n %s label --overwrite secret %s swale.dev/sink=true" $namespace ($secrets | uniq | sortAlpha | join " ") }}
{{- fail (printf "this would stop %s, since a Sink may use only Secrets that are labelled for Sinks. Nothing has been changed. Run `%s`, and try again" $stopped $command) }}
{{- end }}
{{- end }}
{{- end }}

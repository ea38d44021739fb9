{{- define "crdhook.fullname" -}}
{{- $name := .Release.Name -}}
{{- if not (contains .Chart.Name $name) -}}
{{- $name = printf "%s-%s" $name .Chart.Name | trunc 53 | trimSuffix "-" -}}
{{- end -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" $name) -}}
{{- fail (printf "%q cannot be the name of a Service; set fullnameOverride to one that starts with a letter and has no dot" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "crdhook.image" -}}
{{- if kindIs "string" .Values.image -}}
{{- .Values.image -}}
{{- else -}}
{{- .Values.image.repository -}}
{{- with .Values.image.tag }}:{{ . }}{{ end -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "crdhook.pullPolicy" -}}
{{- if kindIs "map" .Values.image }}{{ .Values.image.pullPolicy | default "" }}{{ end -}}
{{- end -}}

{{- define "crdhook.namespaceSelector" -}}
{{- $terms := list -}}
{{- range $key, $value := (.Values.namespaceSelector).matchLabels -}}
{{- $terms = append $terms (printf "%s=%s" $key $value) -}}
{{- end -}}
{{- range (.Values.namespaceSelector).matchExpressions -}}
{{- if eq .operator "Exists" -}}
{{- $terms = append $terms .key -}}
{{- else if eq .operator "DoesNotExist" -}}
{{- $terms = append $terms (print "!" .key) -}}
{{- else -}}
{{- $terms = append $terms (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) -}}
{{- end -}}
{{- end -}}
{{- join "," $terms -}}
{{- end -}}

{{- define "crdhook.checkModeFlags" -}}
{{- $flags := list -}}
{{- range $check, $mode := .Values.checkModes -}}
{{- $flags = append $flags (printf "--check-mode=%s=%s" $check ($mode | default "off")) -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

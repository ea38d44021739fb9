{{- /*
The replicas write the webhook configurations. Helm would delete those that an earlier chart made, and writes would pass
unchecked. So this renders each once more, as it is, with the mark that makes Helm leave it from then on.
*/}}
{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
{{- range $name := list NAMES }}
{{- $live := lookup "admissionregistration.k8s.io/v1" $kind "" $name }}
{{- $annotations := ($live.metadata).annotations | default dict }}
{{- $release := list (get $annotations "meta.helm.sh/release-namespace") (get $annotations "meta.helm.sh/release-name") }}
{{- if and (deepEqual $release (list $.Release.Namespace $.Release.Name)) (not (hasKey $annotations "helm.sh/resource-policy")) }}
{{- range $live.webhooks }}{{ $_ := unset .clientConfig "caBundle" }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ toJson $name }}
  labels: {{ toJson $live.metadata.labels }}
  annotations: {{ toJson (set $annotations "helm.sh/resource-policy" "keep") }}
webhooks: {{ toJson $live.webhooks }}
{{- end }}
{{- end }}
{{- end }}

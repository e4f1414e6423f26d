{{- range $key, $_ := .Values.feeds }}
{{- with include "feedmill.feed" (list $ $key) | fromJson }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .name }}-check
  labels:
    {{- merge (dict) .labels .podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "helm.sh/hook" "test") .podAnnotations | toYaml | nindent 4 }}
spec:
  {{- $args := list "check" "--connect" "/etc/feedmill/feed.yaml" }}
  {{- if has "--no-search" .args }}
  {{- $args = append $args "--no-search" }}
  {{- end }}
  {{- include "feedmill.podSpec" (list . $args) | nindent 2 }}
{{- end }}
{{- end }}

{{- range $key, $_ := .Values.feeds }}
{{- with include "feedmill.feed" (list $ $key) | fromJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  labels:
    {{- toYaml .labels | nindent 4 }}
data:
  {{- dict "feed.yaml" .spec | toYaml | nindent 2 }}
{{- end }}
{{- end }}

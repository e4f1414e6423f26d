{{- range $key, $_ := .Values.feeds }}
{{- with include "feedmill.feed" (list $ $key) | fromJson }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .name }}
  labels:
    {{- toYaml .labels | nindent 4 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: {{ quote .timeZone }}
  suspend: {{ .suspend }}
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- toYaml .labels | nindent 8 }}
    spec:
      {{- include "feedmill.jobSpec" . | nindent 6 }}
{{- end }}
{{- end }}

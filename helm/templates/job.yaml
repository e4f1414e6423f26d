{{- if .Values.run.feed }}
{{- with include "feedmill.feed" (list $ .Values.run.feed) | fromJson }}
{{- $_ := set . "args" (concat .args $.Values.run.args) }}
{{- /* A Job cannot be changed, so each revision needs a new name. */ -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Values.run.name | default (printf "%s-r%d" .name $.Release.Revision) | quote }}
  labels:
    {{- toYaml .labels | nindent 4 }}
spec:
  {{- include "feedmill.jobSpec" . | nindent 2 }}
{{- end }}
{{- end }}

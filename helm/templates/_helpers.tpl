{{/* Takes (list $ FEED_NAME). Gives the feed's settings over the defaults, with its names and labels. */}}
{{- define "feedmill.feed" -}}
{{- $root := first . }}
{{- $key := last . }}
{{- $own := required (printf "feeds has no entry called %q" $key) (get $root.Values.feeds $key) }}
{{- $feed := mergeOverwrite (deepCopy $root.Values.defaults) (deepCopy $own) }}
{{- $name := printf "%s-%s" $root.Release.Name $key | replace "." "-" }}
{{- /* A pod's host name is this name, the schedule's time and the task's index, in 63 characters. */}}
{{- if gt (len $name) 47 }}
{{- fail (printf "%q is longer than 47 characters; shorten the name of the release or the feed" $name) }}
{{- end }}
{{- if gt (mul 2 $feed.tasks) (int64 $feed.maxConnections) }}
{{- fail (printf "feeds.%s: %v tasks need a maxConnections of at least %d" $key $feed.tasks (mul 2 $feed.tasks)) }}
{{- end }}
{{- $account := $root.Values.serviceAccount }}
{{- $image := $root.Values.image }}
{{- $_ := set $feed "name" $name }}
{{- $_ = set $feed "labels" (dict "app.kubernetes.io/name" "feedmill" "app.kubernetes.io/instance" $root.Release.Name "app.kubernetes.io/component" $key) }}
{{- $_ = set $feed "serviceAccountName" ($account.name | default (ternary $root.Release.Name "" $account.create)) }}
{{- $_ = set $feed "image" (merge (dict "tag" ($image.tag | default $root.Chart.AppVersion)) $image) }}
{{- toJson $feed }}
{{- end }}

{{/* Takes a feed. Gives the spec of the Job that runs it. */}}
{{- define "feedmill.jobSpec" -}}
completionMode: Indexed
completions: {{ int .tasks }} # TASK_COUNT must be the same
parallelism: {{ int (.parallelism | default .tasks) }}
backoffLimitPerIndex: {{ int .retries }}
activeDeadlineSeconds: {{ int .deadlineSeconds }}
podFailurePolicy:
  rules:
    # Evicted, preempted or told to stop: this costs no retry.
    - action: Ignore
      onPodConditions: [{ type: DisruptionTarget, status: "True" }]
    - action: Ignore
      onExitCodes: { containerName: feedmill, operator: In, values: [143] }
    # Bad flags, bad delivery, superseded, bug, bad spec: a retry would end the same way.
    - action: FailJob
      onExitCodes: { containerName: feedmill, operator: In, values: [2, 65, 69, 70, 78] }
template:
  metadata:
    labels:
      {{- merge (dict) .labels .podLabels | toYaml | nindent 6 }}
    {{- with .podAnnotations }}
    annotations:
      {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    {{- include "feedmill.podSpec" (list . (concat (list "run" "/etc/feedmill/feed.yaml") .args)) | nindent 4 }}
{{- end }}

{{/* Takes (list FEED ARGUMENTS). Gives the spec of a pod that calls feedmill with them. */}}
{{- define "feedmill.podSpec" -}}
{{- $feed := first . }}
{{- $args := last . }}
{{- with $feed -}}
restartPolicy: Never
enableServiceLinks: false
automountServiceAccountToken: false
{{- range $key, $value := pick . "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- with .image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  {{- toYaml .podSecurityContext | nindent 2 }}
{{- with .sidecars }}
initContainers:
  {{- range . }}
  {{- mergeOverwrite (dict "restartPolicy" "Always" "securityContext" (.securityContext | default $feed.securityContext)) . | list | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
containers:
  - name: feedmill
    image: {{ printf "%s:%s" .image.repository .image.tag | quote }}
    imagePullPolicy: {{ .image.pullPolicy }}
    args: {{ toJson $args }}
    env:
      {{- if eq (first $args) "run" }}
      - name: RUN_ID
        valueFrom:
          fieldRef:
            fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
      - { name: TASK_COUNT, value: "{{ int .tasks }}" }
      {{- end }}
      - { name: MAX_CONNECTIONS, value: "{{ int .maxConnections }}" }
      {{- range $name, $value := .env }}
      - name: {{ quote $name }}
        {{- if kindIs "map" $value }}
        valueFrom: {{ toJson $value }}
        {{- else }}
        value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
        {{- end }}
      {{- end }}
    {{- with .secrets }}
    envFrom:
      {{- range . }}
      - secretRef: { name: {{ quote . }} }
      {{- end }}
    {{- end }}
    resources:
      {{- toYaml .resources | nindent 6 }}
    securityContext:
      {{- toYaml .securityContext | nindent 6 }}
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
      - { name: spec, mountPath: /etc/feedmill, readOnly: true }
      - { name: tmp, mountPath: /tmp } # a remote zip is saved here; other feeds are streamed
      {{- with .volumeMounts }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
volumes:
  - { name: spec, configMap: { name: {{ .name }} } }
  - { name: tmp, emptyDir: {} }
  {{- with .volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}

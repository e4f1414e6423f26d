image:
  # Where you pushed the image that you built from the Dockerfile.
  repository: feedmill
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

serviceAccount:
  create: true
  # Default: the release's name if it is created, else the namespace's default account.
  name: ""
  # For workload identity: iam.gke.io/gcp-service-account, eks.amazonaws.com/role-arn.
  annotations: {}

# One CronJob for each entry. An entry needs `spec`, and may override any key of `defaults`.
# The spec is text, because Helm would sort a map's keys and the order of columns matters.
#
#   feeds:
#     acme:
#       schedule: "30 4 * * *"
#       tasks: 8
#       spec: |   # or --set-file feeds.acme.spec=acme.yaml
#         name: acme
#         ...
feeds: {}

# A feed's maps are merged into these; its lists replace them.
defaults:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  suspend: false
  # The pods that share a run.
  tasks: 2
  # How many of them run at once; 0 means all.
  parallelism: 0
  # The database connections of all tasks together; each task needs two.
  maxConnections: 64
  # How often a task is started again after a crash or a service's failure.
  retries: 3
  # The longest that a run may take, waiting for its turn included.
  deadlineSeconds: 21600
  # Flags of `feedmill run`.
  args: []
  # Existing Secrets whose keys become variables: DATABASE_URL, ELASTICSEARCH_URL, and those that the spec names.
  secrets: [feedmill]
  # More variables, as NAME: value or NAME: { secretKeyRef: { name: ..., key: ... } }.
  env: {}
  # Memory: 160 MiB plus 48 bytes for each key. The CPU limit sets the number of threads.
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { cpu: 2, memory: 512Mi }
  # Containers that start before feedmill and end with it, such as the Cloud SQL proxy.
  # They get `securityContext` unless they bring their own.
  sidecars: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: { type: RuntimeDefault }
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: { drop: [ALL] }

# A Job that runs one feed now. Pass it to `helm template` as the release's notes show:
# kept in a release's values, it runs again with every upgrade.
run:
  feed: ""
  # Added to the feed's `args`.
  args: []
  # Default: the CronJob's name and the release's revision.
  name: ""

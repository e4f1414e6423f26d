# One run, now. Delete the finished Job before you apply it again.
# Copy and edit it freely; here, scripts/render-k8s writes it from the chart.
apiVersion: batch/v1
kind: Job
metadata:
  name: "feedmill-products"
  labels:
    app.kubernetes.io/component: products
    app.kubernetes.io/instance: feedmill
    app.kubernetes.io/name: feedmill
spec:
  completionMode: Indexed
  completions: 4 # TASK_COUNT must be the same
  parallelism: 4
  backoffLimitPerIndex: 3
  activeDeadlineSeconds: 21600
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
        app.kubernetes.io/component: products
        app.kubernetes.io/instance: feedmill
        app.kubernetes.io/name: feedmill
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: feedmill
          image: "feedmill:0.1.0"
          imagePullPolicy: IfNotPresent
          args: ["run","/etc/feedmill/feed.yaml"]
          env:
            - name: RUN_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - { name: TASK_COUNT, value: "4" }
            - { name: MAX_CONNECTIONS, value: "64" }
          envFrom:
            - secretRef: { name: "feedmill" }
          resources:
            limits:
              cpu: 2
              memory: 512Mi
            requests:
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: spec, mountPath: /etc/feedmill, readOnly: true }
            - { name: tmp, mountPath: /tmp } # a remote zip is saved here; other feeds are streamed
      volumes:
        - { name: spec, configMap: { name: feedmill-products } }
        - { name: tmp, emptyDir: {} }

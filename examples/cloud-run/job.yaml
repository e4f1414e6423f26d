# Cloud Run gives each task its index, the task count and the run's id, so none is set here.
apiVersion: run.googleapis.com/v1
kind: Job
metadata:
  name: feedmill-products
spec:
  template:
    metadata:
      annotations:
        run.googleapis.com/cloudsql-instances: my-project:europe-west1:shop
    spec:
      taskCount: 4
      parallelism: 4
      template:
        spec:
          serviceAccountName: feedmill@my-project.iam.gserviceaccount.com
          # No exit code stops Cloud Run's retries, but after a permanent failure each ends at once.
          maxRetries: 3
          # For each attempt. The default, ten minutes, is too short for a large first load.
          timeoutSeconds: "21600"
          containers:
            - image: europe-docker.pkg.dev/my-project/images/feedmill:0.1.0
              args: [run, /etc/feedmill/feed.yaml]
              env:
                - { name: FEED_URL, value: "https://vendor.example/products.csv.gz" }
                - name: DATABASE_URL
                  valueFrom: { secretKeyRef: { name: feedmill-database-url, key: latest } }
                - name: ELASTICSEARCH_URL
                  valueFrom: { secretKeyRef: { name: feedmill-elasticsearch-url, key: latest } }
              resources:
                # Files count as memory here: add the size of the feed if it is a zip.
                limits: { cpu: "1", memory: 512Mi }
              volumeMounts:
                - { name: spec, mountPath: /etc/feedmill }
          volumes:
            - name: spec
              secret:
                secretName: feedmill-products-spec
                items: [{ key: latest, path: feed.yaml }]

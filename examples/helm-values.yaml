# Two feeds on GKE, loaded into Cloud SQL through its proxy.
#
#   kubectl create secret generic feedmill \
#     --from-literal=DATABASE_URL=postgres://feedmill:PASSWORD@127.0.0.1:5432/shop \
#     --from-literal=ELASTICSEARCH_URL=https://search.example:9200 \
#     --from-literal=ACME_TOKEN=TOKEN
#   helm install feeds ./helm -f examples/helm-values.yaml
image:
  repository: europe-docker.pkg.dev/my-project/images/feedmill

serviceAccount:
  annotations:
    iam.gke.io/gcp-service-account: feedmill@my-project.iam.gserviceaccount.com

defaults:
  sidecars:
    - name: cloud-sql-proxy
      image: gcr.io/cloud-sql-connectors/cloud-sql-proxy:2.14.1
      args: [--health-check, --http-address=0.0.0.0, --structured-logs, "my-project:europe-west1:shop"]
      startupProbe:
        httpGet: { path: /startup, port: 9090 }
        periodSeconds: 1
        failureThreshold: 60
      resources:
        requests: { cpu: 100m, memory: 64Mi }

feeds:
  acme:
    schedule: "30 4 * * *"
    timeZone: Europe/Berlin
    tasks: 8
    spec: |
      name: acme
      source:
        url: https://acme.example/products.csv.gz
        headers: { Authorization: "Bearer ${ACME_TOKEN}" }
      table: products
      key: [sku]
      columns:
        sku: { from: id }
        title: { required: true }
        price: { type: decimal }
      search:
        index: products

  jobs:
    schedule: "15 * * * *"
    deadlineSeconds: 3000
    spec: |
      name: jobs
      source:
        url: gs://my-project-feeds/jobs.xml.gz
        records: job
      table: jobs
      key: [reference]
      columns:
        reference: { from: referencenumber }
        title: { required: true }
        description: { clean: [strip_html, squish] }
      search:
        index: jobs

# The feed's spec. ${NAME} is filled in from the Secret.
# Copy and edit it freely; here, scripts/render-k8s writes it from the chart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: feedmill-products
  labels:
    app.kubernetes.io/component: products
    app.kubernetes.io/instance: feedmill
    app.kubernetes.io/name: feedmill
data:
  feed.yaml: |
    name: products
    source:
      url: ${FEED_URL}
      format: csv
    table: products
    key: [sku]
    columns:
      sku: {}
      title: { required: true }
      price: { type: decimal }
    children:
      product_tags:
        each: { from: tags, split: "|" }
        columns:
          tag: { from: . }
    search:
      index: products

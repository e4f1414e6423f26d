# scripts/render-k8s turns these values into the files in k8s/.
serviceAccount: { create: false }
run: { feed: products, name: feedmill-products }
feeds:
  products:
    tasks: 4
    spec: |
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

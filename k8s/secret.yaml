# Each key becomes a variable of the pods. Fill these in and keep the file out of version control,
# or delete it and make a Secret of this name with your own tools.
apiVersion: v1
kind: Secret
metadata:
  name: feedmill
stringData:
  DATABASE_URL: postgres://feedmill:PASSWORD@postgres:5432/shop
  ELASTICSEARCH_URL: http://elasticsearch:9200
  FEED_URL: https://vendor.example/products.csv.gz

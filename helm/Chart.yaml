apiVersion: v2
name: feedmill
description: Keeps relational tables and a search index equal to vendors' feeds, with one CronJob per feed
type: application
version: 0.1.0
appVersion: 0.1.0
# For backoffLimitPerIndex and native sidecars.
kubeVersion: ">=1.29.0-0"
keywords: [etl, feed, postgresql, mysql, elasticsearch]

apiVersion: v2
name: lakesink
description: Keeps Databricks Delta tables equal to their sources, from Debezium topics
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [databricks, debezium, delta-lake, kafka]

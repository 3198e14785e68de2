// Package e2e tests the built lakesink binary as its users run it. The tests
// run on DuckDB and kfake, or under the real tag on Spark and Apache Kafka.
package e2e

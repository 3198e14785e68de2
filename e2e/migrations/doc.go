// Package migrations runs DDL on real PostgreSQL and MariaDB under load, with real Debezium and Kafka, and kills lakesink while it
// heals. Every table must end equal to its source with no command given.
package migrations

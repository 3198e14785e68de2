// Package model checks the write protocol on random histories of a source, of Debezium, of the broker and of the workers.
package model

// Package origin tests the watcher of sources, and the diff of a heal, on real PostgreSQL and MariaDB with made-up records.
package origin

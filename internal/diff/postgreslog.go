package diff

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
)

const (
	// maxBacklog is the most of its log that a server is asked to decode.
	maxBacklog = 1 << 30
	// asyncCommitDelay is how long a transaction under synchronous_commit=off may take to be flushed, and so to be decoded.
	asyncCommitDelay = time.Second

	pgSlots = " FROM pg_catalog.pg_replication_slots WHERE slot_type = 'logical' AND database = current_database() AND NOT temporary"
)

func (p *postgres) logEnd(ctx context.Context) (logPoint, error) {
	rows, err := textRows(ctx, p, `SELECT ceil(date_part('epoch', clock_timestamp()) * 1e6)::int8,
		CASE WHEN pg_is_in_recovery() THEN 0 ELSE pg_current_wal_insert_lsn() - '0/0' END`)
	if err != nil {
		return logPoint{}, err
	}
	micros, err := strconv.ParseInt(rows[0][0], 10, 64)
	lsn, badLSN := strconv.ParseUint(rows[0][1], 10, 64)
	return logPoint{clock: time.UnixMicro(micros), lsn: lsn, replica: lsn == 0}, errors.Join(err, badLSN)
}

func pgLSN(lsn uint64) string { return fmt.Sprintf("'%X/%X'::pg_lsn", lsn>>32, uint32(lsn)) }

// confirmed asks all the database's slots, since nothing says which is Debezium's.
func (p *postgres) confirmed(ctx context.Context, until logPoint) (bool, error) {
	rows, err := textRows(ctx, p, fmt.Sprintf("SELECT bool_and(coalesce(confirmed_flush_lsn >= %s, false))%s", pgLSN(until.lsn), pgSlots))
	return err == nil && rows[0][0] == "t", err
}

// lastChange tries the slots from the one that is furthest on: any that has a change of the table has its last.
func (p *postgres) lastChange(ctx context.Context, table *relation, until logPoint) (logChange, error) {
	slots, err := textRows(ctx, p, fmt.Sprintf("SELECT slot_name, %s - confirmed_flush_lsn > %d, "+
		"pg_current_wal_flush_lsn() < %[1]s%[3]s ORDER BY confirmed_flush_lsn DESC NULLS LAST", pgLSN(until.lsn), maxBacklog, pgSlots))
	if err != nil {
		return logChange{}, err
	}
	if len(slots) == 0 {
		return logChange{}, errors.New("the database has no replication slot, so it is not the one that Debezium reads")
	}
	// A partitioned table is published under its own name or those of its parts.
	family := fmt.Sprintf("(SELECT %s::regclass UNION SELECT relid FROM pg_partition_tree(%[1]s) "+
		"UNION SELECT relid FROM pg_partition_ancestors(%[1]s))", pgQuote(table.from))
	publications, err := textRows(ctx, p, `SELECT string_agg(DISTINCT quote_ident(pubname), ',') FROM pg_catalog.pg_publication_tables t
		JOIN pg_catalog.pg_namespace n ON n.nspname = t.schemaname
		JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename WHERE c.oid IN `+family)
	if err != nil {
		return logChange{}, err
	}
	if publications[0][0] == "" {
		return logChange{}, errors.New("no publication has the table")
	}
	if slots[0][2] == "t" {
		backoff.Sleep(ctx, asyncCommitDelay) // if ctx ends, the next statement fails
	}
	for _, slot := range slots {
		if slot[1] != "f" {
			return logChange{}, fmt.Errorf("slot %s is over 1 GiB behind, or still being made", slot[0])
		}
		if last, err := p.peek(ctx, slot[0], publications[0][0], family, until); err != nil || last.rows > 0 {
			return last, err
		}
	}
	return logChange{}, nil
}

// peek reads a temporary copy of a slot, as the slot itself is in use and must not move. In pgoutput, an insert, an
// update and a delete begin with their letter and their table's oid. Truncates do not count: Debezium skips them by default.
func (p *postgres) peek(ctx context.Context, slot, publications, tables string, until logPoint) (last logChange, err error) {
	sql := fmt.Sprintf(`SELECT pg_copy_logical_replication_slot(%s, %s, true, 'pgoutput');
		SELECT lsn - '0/0', count(*)
		FROM pg_logical_slot_peek_binary_changes(%[2]s, %[3]s, NULL, 'proto_version', '1', 'publication_names', %[4]s)
		WITH ORDINALITY AS c (lsn, xid, data, place)
		WHERE substr(data, 1, 1) IN ('I', 'U', 'D') AND substr(data, 2, 4) IN (SELECT oidsend(t.oid) FROM %[5]s AS t (oid))
		GROUP BY lsn ORDER BY max(place) DESC LIMIT 1;
		SELECT pg_drop_replication_slot(%[2]s)`,
		pgQuote(slot), pgQuote("lakesink_"+strings.ToLower(rand.Text())), pgLSN(until.lsn), pgQuote(publications), tables)
	err = p.read(ctx, func(ctx context.Context) error {
		results, err := p.conn.Exec(ctx, sql).ReadAll()
		if err == nil && len(results[1].Rows) > 0 {
			_, err = fmt.Sscan(string(bytes.Join(results[1].Rows[0], []byte(" "))), &last.lsn, &last.rows)
		}
		return err
	})
	return last, err
}

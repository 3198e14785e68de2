package change

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// A sourceLog is a family of database logs. Its letter is stored in commit metadata.
type sourceLog byte

// The logs, each with the parts of its position.
const (
	postgresLog  sourceLog = 'p' // the two numbers of sequence, lsn
	mysqlLog     sourceLog = 'm' // file number, pos, row, server_id, gtid
	sqlServerLog sourceLog = 's' // commit_lsn and change_lsn, two parts each, event_serial_no
	db2Log       sourceLog = 'd' // commit_lsn and change_lsn, two parts each
	oracleLog    sourceLog = 'o' // commit_scn, scn, redo_thread unless it is 1
	tidbLog      sourceLog = 't' // commit_ts, a hash of the table's name

	sourceLogs = "pmsdot"
)

// Position is a place in a source's log. The zero Position is none. Both halves of a key change have the same
// Position, by ==, but so can other changes.
type Position struct {
	log    sourceLog
	known  uint8  // bit i is set if the event gave parts[i]
	origin uint64 // a hash of the names that the log belongs to
	parts  [5]uint64
}

// IsZero reports whether p is no position.
func (p Position) IsZero() bool { return p.log == 0 }

func (p *Position) set(i int, n uint64) {
	p.parts[i] = n
	p.known |= 1 << i
}

func (p *Position) has(i int) bool { return p.known&(1<<i) != 0 }

func (p *Position) sameLog(q *Position) bool {
	return p.log != 0 && p.log == q.log && p.origin == q.origin
}

// compareParts compares parts from up to, but not including, to. Both positions must have them all.
func (p *Position) compareParts(q *Position, from, to int) (int, bool) {
	if need := uint8(1<<to - 1<<from); p.known&q.known&need != need {
		return 0, false
	}
	for from < to-1 && p.parts[from] == q.parts[from] {
		from++
	}
	return cmp.Compare(p.parts[from], q.parts[from]), true
}

// Compare returns -1 or 1 if p was certainly streamed before or after q. It returns false if the positions do not
// tell: one is missing or incomplete, or they come from different connectors, servers or redo threads.
//
// It returns 0 if both are at one place of the log, and then either may have been streamed first. A place can hold
// many changes: a COPY in PostgreSQL, an event or a compressed transaction in MySQL, and a commit in the other logs.
// So positions that compare as 0 need not be ==.
func (p Position) Compare(q Position) (int, bool) {
	if !p.sameLog(&q) {
		return 0, false
	}
	order, ok := p.compareInLog(&q)
	return order, ok || p == q
}

func (p *Position) compareInLog(q *Position) (int, bool) {
	switch p.log {
	case postgresLog:
		return p.compareParts(q, 0, 2)
	case mysqlLog:
		if !p.has(3) || !q.has(3) || p.parts[3] != q.parts[3] {
			return 0, false
		}
		return p.compareInBinlog(q)
	case sqlServerLog, db2Log:
		// A snapshot row has no change_lsn. That of a change does not give its place within the commit: SQL Server's
		// changes are read by their command first. See the ORDER BY in SqlServerConnection.java, under
		// https://github.com/debezium/debezium/tree/main/debezium-connector-sqlserver.
		if !p.has(2) || !q.has(2) {
			return 0, false
		}
		return p.compareParts(q, 0, 2)
	case oracleLog:
		// Each redo thread keeps its own order, and transactions that share a commit_scn come one after the other.
		// See hasBeenHandled in CommitScn.java, under https://github.com/debezium/debezium/tree/main/debezium-connector-oracle.
		if p.parts[2] != q.parts[2] {
			return 0, false
		}
		return p.compareParts(q, 0, 1)
	default:
		// TiCDC sends each table at its own pace.
		if p.has(1) && q.has(1) && p.parts[1] != q.parts[1] {
			return 0, false
		}
		return p.compareParts(q, 0, 1)
	}
}

const gtidNumberBits = 44

// compareInBinlog leaves out row, which starts again for each event of a compressed transaction. server_id names the
// server that made a change, so it stays the same when Debezium moves to another replica, whose files are its own.
// Only the GTIDs can show that, by disagreeing.
func (p *Position) compareInBinlog(q *Position) (int, bool) {
	order, ok := p.compareParts(q, 0, 2)
	byGTID, haveGTIDs := p.compareParts(q, 4, 5)
	switch {
	case !ok || !haveGTIDs:
		return order, ok
	case p.parts[4]>>gtidNumberBits != q.parts[4]>>gtidNumberBits:
		return 0, false
	case byGTID == order, byGTID == 0 && p.parts[0] == q.parts[0]: // a transaction is in one file
		return order, true
	default:
		return 0, false
	}
}

// CompareToTruncate is Compare for when q is a truncate of p's table. A truncate locks its table, so no change
// overlaps it, and that lets snapshot rows be placed too.
func (p Position) CompareToTruncate(q Position) (int, bool) {
	if !p.sameLog(&q) {
		return 0, false
	}
	switch p.log {
	case postgresLog:
		return p.compareParts(&q, 2, 3)
	case mysqlLog:
		// Snapshot rows have server_id 0, and a truncate's row is left over from the event before it.
		if p.parts[3] != q.parts[3] && p.parts[3] != 0 {
			return 0, false
		}
		return p.compareInBinlog(&q)
	case oracleLog:
		// Snapshot rows have no commit_scn.
		order := cmp.Compare(cmp.Or(p.parts[0], p.parts[1]), cmp.Or(q.parts[0], q.parts[1]))
		return order, order != 0
	default:
		return p.Compare(q)
	}
}

// String returns the position in the source's terms, with "-" for a part that the event lacks.
func (p Position) String() string {
	part := func(i int) string {
		if !p.has(i) {
			return "-"
		}
		return strconv.FormatUint(p.parts[i], 10)
	}
	lsn := func(i int) string {
		high, low := p.parts[i], p.parts[i+1]
		switch {
		case !p.has(i):
			return "-"
		case p.log == db2Log:
			return fmt.Sprintf("%08x:%08x:%016x", high>>32, high&0xffffffff, low)
		default:
			return fmt.Sprintf("%08x:%08x:%04x", high<<16|low>>48, low>>16&0xffffffff, low&0xffff)
		}
	}
	switch p.log {
	case postgresLog:
		if p.has(2) {
			return part(0) + "/" + part(2)
		}
		return part(0) + "/" + part(1)
	case mysqlLog:
		return part(0) + "/" + part(1) + "/" + part(2)
	case sqlServerLog:
		return lsn(0) + "/" + lsn(2) + "/" + part(4)
	case db2Log:
		return lsn(0) + "/" + lsn(2)
	case oracleLog:
		return part(0) + "/" + part(1)
	case tidbLog:
		return part(0)
	default:
		return ""
	}
}

// MarshalText returns a form of at most 85 ASCII bytes that later versions will read: the log's letter, the origin
// and the parts, in base 36 with dots between them. The zero Position is empty.
func (p Position) MarshalText() ([]byte, error) {
	if p.IsZero() {
		return nil, nil
	}
	text := strconv.AppendUint([]byte{byte(p.log), '.'}, p.origin, 36)
	for i := 0; p.known>>i != 0; i++ {
		text = append(text, '.')
		if p.has(i) {
			text = strconv.AppendUint(text, p.parts[i], 36)
		}
	}
	return text, nil
}

// UnmarshalText reads what MarshalText wrote.
func (p *Position) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*p = Position{}
		return nil
	}
	q, ok := parsePosition(strings.Split(string(text), "."))
	if !ok {
		return fmt.Errorf("%.100q is not a source position", text)
	}
	*p = q
	return nil
}

func parsePosition(fields []string) (p Position, ok bool) {
	if len(fields) < 2 || len(fields) > 2+len(p.parts) || len(fields[0]) != 1 || !strings.Contains(sourceLogs, fields[0]) {
		return p, false
	}
	origin, err := strconv.ParseUint(fields[1], 36, 64)
	if err != nil {
		return p, false
	}
	p.log, p.origin = sourceLog(fields[0][0]), origin
	for i, field := range fields[2:] {
		if field == "" {
			continue
		}
		n, err := strconv.ParseUint(field, 36, 64)
		if err != nil {
			return p, false
		}
		p.set(i, n)
	}
	return p, true
}

// InPostgreSQL reports whether the position is in a PostgreSQL log. That database keeps a column's place for life.
func (p Position) InPostgreSQL() bool { return p.log == postgresLog }

// DefersKeys reports whether the position's database can let two rows share a key until their transaction ends.
func (p Position) DefersKeys() bool { return p.log == postgresLog || p.log == oracleLog }

// BeforeStream reports whether a PostgreSQL position is from before its connector had streamed any commit, as those
// of an initial snapshot are.
func (p Position) BeforeStream() bool { return p.log == postgresLog && p.has(1) && !p.has(0) }

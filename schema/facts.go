package schema

import (
	"bytes"
	"math"
	"strconv"
)

// A role is the part that a metadata field plays.
type role uint8

const (
	noRole     role = iota // a column
	roleUnused             // metadata that a Change does not carry
	roleOp
	roleDeleted
	roleMillis
	roleMicros
	roleNanos
	roleTransactionID

	roleConnector
	roleName
	roleDatabase
	roleSchema
	roleTable
	roleSnapshot
	roleSourceMillis
	roleSourceMicros
	roleTxID
	roleSequence
	roleLSN
	roleServerID
	roleGTID
	roleFile
	rolePos
	roleRow
	roleCommitLSN
	roleChangeLSN
	roleSerialNo
	roleSCN
	roleCommitSCN
	roleRedoThread
	roleCommitTS

	roleCount
)

// The roles of the fields in each block of an envelope.
var (
	envelopeRoles = map[string]role{"op": roleOp, "ts_ms": roleMillis, "ts_us": roleMicros, "ts_ns": roleNanos}

	transactionRoles = map[string]role{
		"id": roleTransactionID, "total_order": roleUnused, "data_collection_order": roleUnused,
	}

	sourceRoles = map[string]role{
		"connector": roleConnector, "name": roleName, "db": roleDatabase, "schema": roleSchema, "table": roleTable,
		"snapshot": roleSnapshot, "ts_ms": roleSourceMillis, "ts_us": roleSourceMicros,
		"txId": roleTxID, "sequence": roleSequence, "lsn": roleLSN,
		"server_id": roleServerID, "gtid": roleGTID, "file": roleFile, "pos": rolePos, "row": roleRow,
		"commit_lsn": roleCommitLSN, "change_lsn": roleChangeLSN, "event_serial_no": roleSerialNo,
		"scn": roleSCN, "commit_scn": roleCommitSCN, "commit_ts": roleCommitTS,
		"version": roleUnused, "ts_ns": roleUnused, "xmin": roleUnused, "origin": roleUnused, "origin_lsn": roleUnused,
		"thread": roleUnused, "query": roleUnused, "user_name": roleUnused, "row_id": roleUnused, "rs_id": roleUnused,
		"ssn": roleUnused, "redo_thread": roleRedoThread, "lcr_position": roleUnused, "txSeq": roleUnused,
		"start_scn": roleUnused, "start_ts_ms": roleUnused, "commit_ts_ms": roleUnused,
	}
)

// facts holds a record's metadata by role, wherever in the record it was found. Values are not copied.
type facts struct {
	values [roleCount][]byte
	binary [roleCount]bool // the value is an integer's cell, not text
}

func (f *facts) setCell(r role, n *node, c Cell) {
	switch {
	case c.State != Present:
	case n.wire == wireAny:
		f.setLiteral(r, literalOf(c.Value))
	case n.wire == wireBoolean:
		f.values[r], f.binary[r] = strconv.AppendBool(nil, c.Value[0] == 1), false
	default:
		f.values[r], f.binary[r] = c.Value, n.wire.integer()
	}
}

func (f *facts) setLiteral(r role, l literal) {
	if l.tag != tagNull {
		f.values[r], f.binary[r] = l.text, false
	}
}

func (f *facts) has(r role) bool { return len(f.values[r]) > 0 }

// text returns a fact that is text, or nil.
func (f *facts) text(r role) []byte {
	if f.binary[r] {
		return nil
	}
	return f.values[r]
}

func (f *facts) number(r role) (uint64, bool) {
	if f.binary[r] {
		return uint64(intOf(f.values[r])), true
	}
	return parseDigits(f.values[r])
}

// parseDigits is strconv.ParseUint without an error, which would cost an allocation for each missing field.
func parseDigits(text []byte) (n uint64, ok bool) {
	for _, c := range text {
		digit := uint64(c - '0')
		if digit > 9 || n > math.MaxUint64/10 || n*10+digit < digit {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(text) > 0
}

// emitted returns the connector's time in nanoseconds.
func (f *facts) emitted() (int64, bool) {
	if n, ok := f.number(roleNanos); ok {
		return int64(n), true
	}
	if n, ok := f.number(roleMicros); ok {
		return int64(n) * 1e3, true
	}
	n, ok := f.number(roleMillis)
	return int64(n) * 1e6, ok
}

// sourceTime returns the database's time in microseconds.
func (f *facts) sourceTime() (int64, bool) {
	if n, ok := f.number(roleSourceMicros); ok && n != 0 {
		return int64(n), true
	}
	n, ok := f.number(roleSourceMillis)
	return int64(n) * 1e3, ok && n != 0 // old MySQL connectors send 0 in a snapshot
}

func (f *facts) appendTransaction(dst []byte) []byte {
	for _, r := range [...]role{roleTxID, roleGTID, roleTransactionID} {
		if f.binary[r] {
			return strconv.AppendInt(dst, intOf(f.values[r]), 10)
		}
		if f.has(r) {
			return append(dst, f.values[r]...)
		}
	}
	return dst
}

func (f *facts) marker() Marker {
	switch string(f.text(roleSnapshot)) {
	case "first", "first_in_data_collection":
		return SnapshotStart
	case "last", "last_in_data_collection":
		return SnapshotEnd
	case "incremental":
		return Incremental
	default:
		return SnapshotRow
	}
}

// position tells the log by its fields, since a flattened record need not name its connector.
func (f *facts) position() Position {
	p := Position{origin: fnv(offsetBasis, f.text(roleName))}
	set := func(i int, r role) {
		if n, ok := f.number(r); ok {
			p.set(i, n)
		}
	}
	switch {
	case f.has(roleCommitLSN):
		p.log, p.origin = sqlServerLog, fnv(p.origin, f.text(roleDatabase))
		if string(f.text(roleConnector)) == "db2" {
			p.log = db2Log
		}
		p.setLSN(0, f.text(roleCommitLSN))
		p.setLSN(2, f.text(roleChangeLSN))
		set(4, roleSerialNo)
	case f.has(roleSCN):
		p.log = oracleLog
		set(0, roleCommitSCN)
		set(1, roleSCN)
		if thread, ok := f.number(roleRedoThread); ok && thread != 1 { // a database that is not a cluster has only 1
			p.set(2, thread)
		}
	case f.has(roleFile):
		file := f.text(roleFile)
		dot := bytes.LastIndexByte(file, '.') + 1
		p.log, p.origin = mysqlLog, fnv(p.origin, file[:dot])
		if n, ok := parseDigits(file[dot:]); ok {
			p.set(0, n)
		}
		set(1, rolePos)
		set(2, roleRow)
		set(3, roleServerID)
		p.setGTID(f.text(roleGTID))
	case f.has(roleCommitTS):
		p.log = tidbLog
		if set(0, roleCommitTS); p.has(0) {
			p.set(1, fnv(fnv(offsetBasis, f.text(roleDatabase)), f.text(roleTable)))
		}
	default:
		p.log = postgresLog
		p.setSequence(f.text(roleSequence))
		set(2, roleLSN)
	}
	if p.known == 0 {
		return Position{}
	}
	return p
}

// setSequence reads PostgreSQL's sequence, such as [null,"93351864"].
func (p *Position) setSequence(text []byte) {
	first, second, _ := bytes.Cut(text, []byte{','})
	for i, part := range [...][]byte{first, second} {
		_, part, _ = bytes.Cut(part, []byte{'"'})
		part, _, _ = bytes.Cut(part, []byte{'"'})
		if n, ok := parseDigits(part); ok {
			p.set(i, n)
		}
	}
}

// setLSN reads up to 32 hex digits, such as 00000027:00000758:0005, into parts i and i+1.
func (p *Position) setLSN(i int, text []byte) {
	var high, low uint64
	for _, c := range bytes.TrimSpace(text) {
		if c == ':' {
			continue
		}
		digit := bytes.IndexByte([]byte("0123456789abcdef"), c|0x20)
		if digit < 0 || high>>60 != 0 {
			return
		}
		high, low = high<<4|low>>60, low<<4|uint64(digit)
	}
	if len(text) > 0 {
		p.set(i, high)
		p.set(i+1, low)
	}
}

// setGTID reads MySQL's uuid:number or MariaDB's domain-server-number into the last part: a hash of all but the number,
// and then the number.
func (p *Position) setGTID(text []byte) {
	cut := bytes.LastIndexAny(text, ":-") + 1
	if n, ok := parseDigits(text[cut:]); ok && n < 1<<gtidNumberBits {
		p.set(4, fnv(offsetBasis, text[:cut])>>gtidNumberBits<<gtidNumberBits|n)
	}
}

const offsetBasis = 14695981039346656037

// fnv adds text and a terminator to an FNV-1a hash. Stored positions depend on it, so it must never change.
func fnv(hash uint64, text []byte) uint64 {
	const prime = 1099511628211
	for _, c := range text {
		hash = (hash ^ uint64(c)) * prime
	}
	return hash * prime
}

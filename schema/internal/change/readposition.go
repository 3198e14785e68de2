package change

import (
	"bytes"

	"github.com/lakesink/lakesink/schema/internal/packed"
)

// Position tells which log it is by the fields present, since a flattened record need not name its connector.
func (m *Metadata) Position() Position {
	p := Position{origin: fnv(offsetBasis, m.Text(RoleName))}
	set := func(i int, r Role) {
		if n, ok := m.number(r); ok {
			p.set(i, n)
		}
	}
	switch {
	case m.Has(RoleCommitLSN):
		p.log, p.origin = sqlServerLog, fnv(p.origin, m.Text(RoleDatabase))
		if string(m.Text(RoleConnector)) == "db2" {
			p.log = db2Log
		}
		p.setLSN(0, m.Text(RoleCommitLSN))
		p.setLSN(2, m.Text(RoleChangeLSN))
		set(4, RoleSerialNo)
	case m.Has(RoleSCN):
		p.log = oracleLog
		set(0, RoleCommitSCN)
		set(1, RoleSCN)
		if thread, ok := m.number(RoleRedoThread); ok && thread != 1 { // a database that is not a cluster has only 1
			p.set(2, thread)
		}
	case m.Has(RoleFile):
		file := m.Text(RoleFile)
		dot := bytes.LastIndexByte(file, '.') + 1
		p.log, p.origin = mysqlLog, fnv(p.origin, file[:dot])
		if n, ok := packed.ParseDigits(file[dot:]); ok {
			p.set(0, n)
		}
		set(1, RolePos)
		set(2, RoleRow)
		set(3, RoleServerID)
		p.setGTID(m.Text(RoleGTID))
	case m.Has(RoleCommitTS):
		p.log = tidbLog
		set(0, RoleCommitTS)
		if p.has(0) {
			p.set(1, fnv(fnv(offsetBasis, m.Text(RoleDatabase)), m.Text(RoleTable)))
		}
	default:
		p.log = postgresLog
		p.setSequence(m.Text(RoleSequence))
		set(2, RoleLSN)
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
		if n, ok := packed.ParseDigits(part); ok {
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
	if n, ok := packed.ParseDigits(text[cut:]); ok && n < 1<<gtidNumberBits {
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

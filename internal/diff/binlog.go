package diff

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxBinlog is the most of its binlog that a server is asked to list.
const maxBinlog = 128 << 20

// binlogPlace is where an event begins in MySQL's binlog. The zero binlogPlace is none.
type binlogPlace struct{ file, offset uint64 }

// binlogPlaceOf reads a position, which is file/offset/row.
func binlogPlaceOf(e *event) (p binlogPlace) {
	if _, err := fmt.Sscanf(e.Position.String(), "%d/%d/", &p.file, &p.offset); err != nil || p.offset == 0 {
		return binlogPlace{}
	}
	return p
}

func (p binlogPlace) later(q binlogPlace) binlogPlace {
	if q.file > p.file || q.file == p.file && q.offset > p.offset {
		return q
	}
	return p
}

// changedSince reports whether the binlog has rows of a table after the event at some place.
func (m *mySQL) changedSince(ctx context.Context, table *relation, from binlogPlace) (bool, error) {
	files, err := textRows(ctx, m, "SHOW BINARY LOGS")
	if err != nil {
		return false, err
	}
	var statements []string
	var backlog uint64
	for _, file := range files {
		number, _ := strconv.ParseUint(file[0][strings.LastIndexByte(file[0], '.')+1:], 10, 64) // the server wrote both
		size, _ := strconv.ParseUint(file[1], 10, 64)
		show := "SHOW BINLOG EVENTS IN '" + strings.ReplaceAll(file[0], "'", "''") + "'"
		switch {
		case number == from.file && size >= from.offset:
			statements, backlog = append(statements, fmt.Sprint(show, " FROM ", from.offset)), size-from.offset
		case statements != nil:
			statements, backlog = append(statements, show), backlog+size
		}
	}
	if statements == nil || backlog > maxBinlog {
		return false, errors.New("the last change in Kafka is not in the last 128 MiB of the binlog")
	}
	scan := binlogScan{table: "(" + strings.Join(table.parts, ".") + ")"}
	for i := 0; i < len(statements) && err == nil && !scan.changed; i++ {
		err = m.query(ctx, statements[i], func(row [][]byte) error {
			scan.take(string(row[2]), string(row[5]))
			return nil
		})
	}
	return scan.changed, err
}

// binlogScan looks through the events from one that Kafka has. Each statement's rows follow a map of its tables.
type binlogScan struct {
	table         string // as a map names it
	begun, mapped bool
	changed       bool
}

func (s *binlogScan) take(kind, info string) {
	switch {
	case kind == "Table_map":
		s.mapped = true
		s.changed = s.changed || strings.HasSuffix(strings.ToLower(info), strings.ToLower(s.table))
	case s.begun && !s.mapped && strings.HasPrefix(info, "table_id:"): // more rows of the first event's statement, whatever its table
		s.changed = true
	}
	s.begun = true
}

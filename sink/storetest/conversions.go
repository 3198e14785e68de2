package storetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

// sample is a source column, some of its values, and the types that it is given one after another.
type sample struct {
	column debezium.Column
	values [3]any
	types  [3]string
}

func samples() []sample {
	of := func(typ string) debezium.Column { return debezium.Columns("c " + typ)[0] }
	decimal, array := of("bytes? org.apache.kafka.connect.data.Decimal"), of("array?")
	decimal.Parameters = map[string]string{"scale": "8", "connect.decimal.precision": "20"}
	array.Items = &debezium.Column{Type: "string", Optional: true}
	return []sample{
		{of("int64?"), [3]any{0, -5, 1 << 40}, [3]string{"STRING", "DECIMAL(20,2)", "BIGINT"}},
		{of("int64?"), [3]any{0, -128, 127}, [3]string{"TINYINT", "STRING", "DOUBLE"}},
		{of("boolean?"), [3]any{true, false, nil}, [3]string{"STRING", "BOOLEAN", "STRING"}},
		{decimal, [3]any{[]byte{0}, []byte{1}, []byte{0xfa, 0x0a, 0x1f, 0}}, [3]string{"STRING", "DECIMAL(20,8)", "DECIMAL(12,9)"}},
		{of("double?"), [3]any{0.1, -250.0, "NaN"}, [3]string{"STRING", "DOUBLE", "STRING"}},
		{of("double?"), [3]any{1e21, 12345678.0, 1.5e-7}, [3]string{"STRING", "DOUBLE", "STRING"}},
		{of("double?"), [3]any{-1e20, -123456789.25, -1e-8}, [3]string{"STRING", "DOUBLE", "STRING"}},
		{of("float?"), [3]any{0.1, 2.5e-30, -1e-4}, [3]string{"STRING", "STRING", "STRING"}},
		{of("int32? io.debezium.time.Date"), [3]any{0, -719162, 20000}, [3]string{"STRING", "DATE", "TIMESTAMP_NTZ"}},
		{of("int64? io.debezium.time.MicroTimestamp"), [3]any{0, -1, 1700000000123400}, [3]string{"STRING", "TIMESTAMP_NTZ", "TIMESTAMP"}},
		{of("string? io.debezium.time.ZonedTimestamp"), [3]any{"2024-03-31T01:30:00Z", "1969-12-31T23:59:59.5Z", nil},
			[3]string{"STRING", "TIMESTAMP", "TIMESTAMP"}},
		{of("bytes?"), [3]any{[]byte{}, []byte{0, 255}, []byte(strings.Repeat("long", 40))}, [3]string{"BINARY", "STRING", "STRING"}},
		{array, [3]any{[]any{}, []any{"a", nil}, []any{`"é"`}}, [3]string{"STRING", "ARRAY<STRING>", "STRING"}},
	}
}

// RunConversions checks that a stored value which changes its type becomes what a new one would be. A store that keeps only the
// types of Run need not pass it.
func RunConversions(t *testing.T, h Harness) {
	t.Run("by a setting", func(t *testing.T) { testConversionsBySetting(t, h) })
	t.Run("by the source", func(t *testing.T) { testConversionsBySource(t, h) })
}

// These are those that no setting can ask for.
func testConversionsBySource(t *testing.T, h Harness) {
	s := NewTopic(t, h, "")
	s.Columns = debezium.Columns("id int32, at string? io.debezium.time.ZonedTimestamp, ok boolean?, n int32?, x double?")
	s.Insert(1, "2024-03-31T03:30:00+02:00", true, 0, 7.0)
	s.Sync()
	s.Columns = debezium.Columns("id int32, at int64? io.debezium.time.MicroTimestamp, ok int16?, n boolean?, x int32?")
	s.Insert(2, 1711848600000000, 1, false, 7)
	s.Sync()
	rows, err := h.Read(t.Context(), s.Target, []string{"at", "ok", "n", "x"})
	if s.Must(err); len(rows) != 2 || !reflect.DeepEqual(rows[0], rows[1]) {
		text, _ := json.Marshal(rows)
		t.Errorf("the rows differ: %s", text)
	}
}

func testConversionsBySetting(t *testing.T, h Harness) {
	s, all, names := NewTopic(t, h, ""), samples(), []string{"id"}
	s.Columns = s.Columns[:1]
	for i, c := range all {
		c.column.Name = fmt.Sprint("c", i)
		s.Columns, names = append(s.Columns, c.column), append(names, c.column.Name)
	}
	insert := func(round int) {
		for v := range 3 {
			row := []any{10*round + v}
			for _, c := range all {
				row = append(row, c.values[v])
			}
			s.Insert(row...)
		}
		s.Sync()
	}
	insert(1)
	for round := range 3 {
		var types []string
		for i, c := range all {
			types = append(types, names[i+1]+":"+c.types[round])
		}
		s.TakeOver(fmt.Sprintf("column.types: %q", strings.Join(types, ",")), false)
		insert(round + 2)
		rows, err := h.Read(t.Context(), s.Target, names)
		s.Must(err)
		slices.SortFunc(rows, func(a, b []*string) int { return cmp.Compare(*a[0], *b[0]) })
		for i, c := range all {
			if stored, _ := s.Describe().Column(names[i+1]); !strings.EqualFold(stored.Type, c.types[round]) {
				t.Errorf("column %d is %s, not %s", i, stored.Type, c.types[round])
			}
			for r, row := range rows {
				got, want := cmp.Or(row[i+1], new("NULL")), cmp.Or(rows[len(rows)-3+r%3][i+1], new("NULL"))
				if *got != *want {
					t.Errorf("as %s, column %d of row %s is %q, and that of a new row %q", c.types[round], i, *row[0], *got, *want)
				}
			}
		}
	}
	s.ExpectMarks()
}

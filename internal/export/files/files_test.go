package files

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
)

// exportTo runs a full export of one part, which fails with err if that is set, and lists the folder.
func exportTo(t *testing.T, dir string, table *export.Table, second int64, err error) ([]string, error) {
	w := Folder{Dir: dir, Style: rows.Style{Format: rows.CSV}}.Open(table)
	plan := export.Plan{Kind: export.KindFull, Began: time.Unix(second, 0).UTC()}
	part := export.Part{Columns: []rows.Column{{Name: "id"}}, Batches: func(yield func(arrow.RecordBatch, error) bool) {
		if err != nil {
			yield(nil, err)
		}
	}}
	failure := w.Begin(t.Context(), plan)
	if failure == nil {
		failure = w.Write(t.Context(), part)
	}
	if failure == nil {
		failure = w.Finish(t.Context(), plan)
	}
	entries, _ := os.ReadDir(filepath.Join(dir, "query"))
	var names []string
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry.Name(), "-")
		names = append(names, name)
	}
	return names, failure
}

func TestAFullExportReplacesOnlyItsOwnFiles(t *testing.T) {
	dir, broken := t.TempDir(), errors.New("the download broke off")
	for i, c := range []struct {
		table   export.Table
		err     error
		want    []string
		refusal string
	}{
		{export.Table{Spec: export.Spec{Query: "a"}}, nil, []string{"19700101T000000000Z", "_SUCCESS"}, ""},
		{export.Table{Spec: export.Spec{Query: "a"}}, broken, []string{"19700101T000000000Z"}, "broke off"},
		{export.Table{Spec: export.Spec{Query: "a"}}, nil, []string{"19700101T000002000Z", "_SUCCESS"}, ""},
		{export.Table{Spec: export.Spec{Query: "b"}}, nil, []string{"19700101T000002000Z", "_SUCCESS"}, "--reset"},
		{export.Table{Spec: export.Spec{Query: "b"}, Reset: true}, nil, []string{"19700101T000004000Z", "_SUCCESS"}, ""},
	} {
		names, err := exportTo(t, dir, &c.table, int64(i), c.err)
		if !slices.Equal(names, c.want) || (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("run %d left %v: %v", i, names, err)
		}
	}
}

func TestAStateIsLockedAndOutlivesItsExport(t *testing.T) {
	path := filepath.Join(t.TempDir(), StateName)
	s, err := OpenState(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Save(t.Context(), "t", export.Position{Version: new(int64(3))}); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenState(path); err == nil || !strings.Contains(err.Error(), "another export") {
		t.Errorf("a second export got %v", err)
	}
	s.Close()
	s, err = OpenState(path)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if p, _ := s.Load(t.Context(), "t"); p.Version == nil || *p.Version != 3 {
		t.Errorf("got %+v", p)
	}
}

func TestAStateThatCannotBeUsedIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format": 3, "tables": 1}`: "newer lakesink", `{}`: "not the state", `{"format": 2`: "unexpected end",
		`{"format": 2, "tables": {"t": {"pending": {"kind": "changes"}}}}`: "does not follow",
	} {
		path := filepath.Join(t.TempDir(), StateName)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := OpenState(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

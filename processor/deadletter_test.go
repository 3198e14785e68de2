package processor

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/schema"
)

func TestADeadLetterReadsBackWithItsRecordUnlessThatIsWithheld(t *testing.T) {
	w := deadLetterWriter{broker: &broker{connector: &config.Connector{Name: "shop"}}, task: &task{topic: "orders"}}
	for _, raw := range []*schema.Record{{Value: []byte("secret")}, nil} {
		e := &stream.Event{Raw: raw}
		e.Partition, e.Offset = 3, 41
		e.Fail("TASK_PUT", errors.New("too long"))
		letter := w.letter(e)
		d, ours := parseDeadLetter(letter, "shop", "orders")
		if !ours || d.Place != e.Place() || d.Stage != "TASK_PUT" || d.Reason != "too long" {
			t.Errorf("it reads as %+v", d)
		}
		if kept := raw != nil; kept != (d.record != nil) || kept != strings.Contains(string(letter.Value), "secret") {
			t.Errorf("with the record %v, the letter holds %s", raw, letter.Value)
		}
		if _, ours := parseDeadLetter(letter, "other", "orders"); ours {
			t.Error("another connector takes it for its own")
		}
	}
}

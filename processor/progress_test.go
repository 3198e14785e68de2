package processor

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/testenv/debezium"
)

func fixtureEntries(t testing.TB) []committed { return entriesOf(t, "metadata-v1.jsonl") }

func entriesOf(t testing.TB, fixture string) []committed {
	text, err := os.ReadFile("testdata/" + fixture)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return []committed{{100, 3, lines[0]}, {5, 3, lines[1]}}
}

// The fixture is what format 1 stores. It must never change.
func TestFormat1OpensWhole(t *testing.T) {
	entries := fixtureEntries(t)
	c, err := decodeCheckpoint(entries)
	if err != nil {
		t.Fatal(err)
	}
	first := c.partitions[0]
	if first.offset != 100 || first.intendedEnd() != 120 || first.furthestEnd() != 200 || c.eventsID() != "q1Sh-9_ISia_zwGINzRvyQ.1" ||
		c.Snapshots[0].Doubt != "order" || c.Floors[0].Position != first.Last.Position || first.Last.Position.IsZero() {
		t.Errorf("it reads as %+v", c)
	}
	if again, err := c.encode(); err != nil || !slices.Equal(again, entries) {
		t.Errorf("written again, it is %v, %v", again, err)
	}
}

// This fixture has every optional field that format 1 has gained. It must never change either.
func TestFormat1OpensWithAllItsFields(t *testing.T) {
	entries := entriesOf(t, "metadata-v1-whole.jsonl")
	c, err := decodeCheckpoint(entries)
	if err != nil {
		t.Fatal(err)
	}
	if c.partitions[1].readFrom() != 2 || !c.rewinding() || c.isNew("run-0") || !c.Opening.Proven || c.Table == "" || !c.Snapshots[0].InRun {
		t.Errorf("it reads as %+v", c)
	}
	if again, err := c.encode(); err != nil || !slices.Equal(again, entries) {
		t.Errorf("written again, it is %v, %v", again, err)
	}
}

// Stored digests and positions are compared with those of new events, so they must never change either.
func TestDigestsAndPositionsStayAsStored(t *testing.T) {
	source := debezium.NewTable("shop.public.orders", 1, "id int32")
	source.Insert(7)
	decoders, err := schema.NewDecoders(schema.Options{})
	if err != nil {
		t.Fatal(err)
	}
	r := source.Records[0]
	events, err := (&pipeline{decoder: decoders.New()}).decode(t.Context(), []*kgo.Record{{Key: r.Key, Value: r.Value}})
	if err != nil {
		t.Fatal(err)
	}
	e := events[0]
	position, _ := e.Position.MarshalText()
	if tied := (&streamed{}).digest(e); tied != 13340136975753064142 || digest32("run-0") != 1033722255 {
		t.Errorf("tied change %d, run %d", tied, digest32("run-0"))
	}
	if changeDigest(e) != 8192566277191020238 || sourceDigest(e.Source) != 14126143762716913765 || string(position) != "p.3r000m4h48j7v.t6.uk.uk" {
		t.Errorf("change %d, source %d, position %s", changeDigest(e), sourceDigest(e.Source), position)
	}
}

func TestMetadataOfOthers(t *testing.T) {
	for _, foreign := range []string{"", "consumer-1-7f2c", `{"owner":"spark"}`, `{"lakesink":"yes"}`} {
		entries := fixtureEntries(t)
		entries[1].metadata = foreign
		c, err := decodeCheckpoint(entries)
		if err != nil || c.topicID != "" || c.hasIntent() || c.Floors != nil || c.partitions[0].offset != 100 {
			t.Errorf("with %q: %+v, %v", foreign, c, err)
		}
	}
	_, err := decodeCheckpoint([]committed{{metadata: `{"lakesink":2,"intent":"of another shape"}`}})
	if err == nil || !strings.Contains(err.Error(), "format 2; upgrade") {
		t.Errorf("a later format gives %v", err)
	}
}

func TestTheLargestMetadataFitsABroker(t *testing.T) {
	c, err := decodeCheckpoint(entriesOf(t, "metadata-v1-whole.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	p := &c.partitions[0]
	p.Last.Digests, p.Deleted = slices.Repeat([]uint64{math.MaxUint64}, maxDigests), slices.Repeat([]uint64{math.MaxUint64}, maxDeleted)
	c.Floors[0].Source, c.Snapshots[0].Doubt = math.MaxUint64, "streamed"
	c.Snapshots[0].Fresh = "" // one that has keys is not fresh
	c.Floors, c.Snapshots = slices.Repeat(c.Floors, maxFloors), slices.Repeat([]sink.Snapshot{c.Snapshots[0]}, 4)
	c.Incomplete = incompleteCompacted
	long := strings.Repeat("<", 255)
	entries, err := c.intending(c, long+"."+long+"."+long, p.Intent.File).encode()
	if err != nil {
		t.Fatal(err)
	}
	const longestPosition = 85
	stored, _ := p.Last.Position.MarshalText()
	if size := len(entries[0].metadata) + (maxFloors+2)*(longestPosition-len(stored)); size > 4096 {
		t.Errorf("%d bytes", size)
	}
}

func FuzzDecodeCheckpoint(f *testing.F) {
	for _, entry := range fixtureEntries(f) {
		f.Add(entry.metadata)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := decodeCheckpoint([]committed{{1, -1, text}})
		if err != nil {
			return
		}
		entries, err := c.encode()
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeCheckpoint(entries)
		if err != nil || again.eventsID() != c.eventsID() || again.partitions[0].furthestEnd() != c.partitions[0].furthestEnd() ||
			!slices.Equal(again.Floors, c.Floors) || !slices.Equal(again.Snapshots, c.Snapshots) {
			t.Errorf("%+v became %+v, %v", c, again, err)
		}
	})
}

package processor

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// stagePut is Kafka Connect's name for where a sink's own write fails.
const stagePut = "TASK_PUT"

// event is a decoded record.
type event struct {
	sink.Event
	epoch int32
	size  int         // about the memory that it holds
	raw   *kgo.Record // kept only if it may become a dead letter

	err   error // why it is a bad record
	stage string
}

func (e *event) place() place { return place{e.Partition, e.Offset} }

// fail marks a bad record. From then on it has no effect on the order of others.
func (e *event) fail(stage string, err error) {
	e.Op, e.Marker, e.Half, e.stage, e.err = schema.Ignore, schema.Streamed, false, stage, err
}

// pipeline decodes one partition, in offset order.
type pipeline struct {
	decoder *schema.Decoder
	keepRaw bool
	emitted int64 // of the last record that had a time of its own
	headers []schema.Header
}

// decode returns an event for each record. After an error, which is a passing fault, it returns those before it.
func (p *pipeline) decode(ctx context.Context, records []*kgo.Record) ([]*event, error) {
	events, slab := make([]*event, 0, len(records)), make([]event, len(records))
	for i, r := range records {
		e := &slab[i]
		// A transaction's marker is kept only so that the offsets can move past it.
		if !r.Attrs.IsControl() {
			if err := p.decodeOne(ctx, r, e); err != nil {
				return events, err
			}
		}
		e.Partition, e.Offset, e.epoch, e.Timestamp = r.Partition, r.Offset, r.LeaderEpoch, r.Timestamp.UnixMicro()
		if e.Op == schema.Ignore && e.Dropped == nil || e.Op == schema.Tombstone {
			e.Emitted = p.emitted
		}
		p.emitted = e.Emitted
		e.size = int(unsafe.Sizeof(*e)) + len(e.Key) + len(e.Row) + len(e.Before)
		if p.keepRaw {
			e.raw, e.size = copyRecord(r), e.size+len(r.Key)+len(r.Value)
		}
		events = append(events, e)
	}
	return events, nil
}

// copyRecord copies what a dead letter needs out of the fetch, whose memory is used again.
func copyRecord(r *kgo.Record) *kgo.Record {
	c := &kgo.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp}
	for _, h := range r.Headers {
		c.Headers = append(c.Headers, kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return c
}

func (p *pipeline) decodeOne(ctx context.Context, r *kgo.Record, e *event) error {
	p.headers = p.headers[:0]
	for _, h := range r.Headers {
		p.headers = append(p.headers, schema.Header(h))
	}
	err := p.decoder.Decode(ctx, schema.Record{Key: r.Key, Value: r.Value, Headers: p.headers, Time: r.Timestamp}, &e.Change)
	if err == nil {
		return nil
	}
	var bad *schema.DecodeError
	if errors.Is(err, schema.ErrUnavailable) || !errors.As(err, &bad) {
		return passing{err}
	}
	e.fail(bad.Stage, err)
	return nil
}

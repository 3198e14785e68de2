package stream

import (
	"errors"

	"github.com/lakesink/lakesink/sink/batch"
)

// Recovery is what earlier passes over a topic have learnt, for the next Builder to get further. It is not stored.
// The zero value knows nothing.
type Recovery struct {
	// Skip is a bad record that an operator has asked to pass over.
	Skip *BadRecordError

	bisection bisection
	rejected  map[Place]error
	reordered map[Place]bool
}

// Reject takes note of a job of which the store refused some row. The next Builder takes the records that the error names
// for bad ones, or else looks for one.
func (r *Recovery) Reject(j *Job, err error) {
	if r.rejected == nil {
		r.rejected = map[Place]error{}
	}
	known := len(r.rejected)
	if named, ok := errors.AsType[*batch.Rejection](err); ok {
		for _, row := range named.Rows {
			i := int(row.Partition)
			if i < len(j.To.Partitions) && j.From.Partitions[i].Offset <= row.Offset && row.Offset < j.To.Partitions[i].Offset {
				r.rejected[Place{row.Partition, row.Offset}] = row.Err
			}
		}
	}
	if len(r.rejected) > known {
		return
	}
	if j.units > 1 {
		r.bisection = bisection{suspects: j.units}
		return
	}
	r.bisection, r.rejected[j.newest] = bisection{stride: 1}, errors.New(err.Error())
}

// reorder allows one more pass for a late event, as what overtook it may not be written yet. It returns false after that.
func (r *Recovery) reorder(at Place) bool {
	if r.reordered == nil {
		r.reordered = map[Place]bool{}
	}
	first := !r.reordered[at]
	r.reordered[at] = true
	return first
}

func (r *Recovery) skips(e *Event) bool { return r.Skip != nil && r.Skip.At == e.Place() }

// bisection sizes batches while a record that the store rejects is looked for. If a rejection names no row, the
// rejected range is applied in halves; once a record is found, batches grow again from small, in case the next
// one is near. Batches are built ahead of their writes, so each size assumes that the batch before it succeeds.
type bisection struct {
	suspects int // a rejected record is among this many units
	stride   int
}

// maxStride is where batches go back to their usual size.
const maxStride = 1 << 16

// limit returns how many units the next batch may have, or 0 for any number.
func (b *bisection) limit() int {
	if b.suspects > 0 {
		return (b.suspects + 1) / 2
	}
	return b.stride
}

func (b *bisection) passed(units int) {
	b.suspects = max(0, b.suspects-units)
	b.stride *= 4
	if b.stride > maxStride {
		b.stride = 0
	}
}

// BadRecordError stops a topic at a record that an operator can skip.
type BadRecordError struct {
	Err    error
	At     Place
	Advice string
}

func (e *BadRecordError) Error() string { return e.Err.Error() + e.Advice }

func (e *BadRecordError) Unwrap() error { return e.Err }

const badRecordAdvice = ". Fix the cause and retry the topic, or skip the record. " +
	"To set all such records aside, use errors.tolerance=all with a dead-letter topic"

package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

// storeFormat is the version of the config topic's records, which are stored data.
const storeFormat = 1

// The kinds of record. A key is one of these and a name.
const (
	connectorKey  = "connector/"
	stateKey      = "state/"
	connectionKey = "connection/"
)

// record is a value of the config topic.
type record struct {
	Format   int               `json:"lakesink"`
	Settings map[string]string `json:"settings,omitempty"` // of a connector or a connection
	State    State             `json:"state,omitempty"`    // that a connector is to be in
	Paused   []string          `json:"paused,omitempty"`   // its topics that are paused on their own
}

// store is the config topic as a map. Without a topic it is only memory.
type store struct {
	topic   *topic
	changed func()
	writing sync.Mutex // one update at a time from this worker

	mu       sync.Mutex
	values   map[string][]byte
	records  map[string]*record
	faults   map[string]error // of the values that cannot be read
	watched  string           // the key being updated
	replaced map[int64][]byte // the value that each of its records took the place of, by offset
}

func newStore(changed func()) *store {
	return &store{changed: changed, values: map[string][]byte{}, records: map[string]*record{}, faults: map[string]error{}}
}

func openStore(ctx context.Context, file *config.File, log *slog.Logger, changed func()) (*store, error) {
	s := newStore(changed)
	if file.Cluster.ConfigTopic == "" {
		return s, nil
	}
	s.topic = &topic{name: file.Cluster.ConfigTopic, log: log, apply: s.apply}
	err := s.topic.open(ctx, file, map[string]*string{"cleanup.policy": new("compact")}, false)
	if err == nil {
		err = s.checkCompacted(ctx)
	}
	if err == nil {
		err = s.topic.catchUp(ctx)
	}
	if err == nil {
		err = s.fault()
	}
	if err != nil {
		s.close()
	}
	return s, err
}

// checkCompacted refuses a topic from which connectors would expire. It passes one whose settings it may not read.
func (s *store) checkCompacted(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, _, _ := s.topic.state()
	described, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, s.topic.name)
	for _, d := range described {
		for _, c := range d.Configs {
			if c.Key == "cleanup.policy" && c.MaybeValue() != "compact" {
				return fmt.Errorf("%s has cleanup.policy=%s, so connectors would expire: set it to compact", d.Name, c.MaybeValue())
			}
		}
	}
	return nil
}

func (s *store) close() { s.topic.close() }

func (s *store) apply(r *kgo.Record) {
	key := string(r.Key)
	decoded, err := decodeRecord(r.Value)
	s.mu.Lock()
	if key == s.watched && s.replaced != nil {
		s.replaced[r.Offset] = s.values[key]
	}
	delete(s.faults, key)
	switch {
	case err != nil: // what the key held before stays in use
		s.faults[key] = fmt.Errorf("the record at offset %d of %s, with the key %.80q, %w", r.Offset, r.Topic, key, err)
	case decoded == nil:
		delete(s.values, key)
		delete(s.records, key)
	default:
		s.values[key], s.records[key] = r.Value, decoded
	}
	s.mu.Unlock()
	s.changed()
}

func decodeRecord(value []byte) (*record, error) {
	if value == nil {
		return nil, nil
	}
	var r record
	err := json.Unmarshal(value, &r)
	switch {
	case r.Format > storeFormat:
		return nil, fmt.Errorf("was written by a later lakesink, in format %d; upgrade this worker", r.Format)
	case err != nil || r.Format < 1:
		return nil, errors.New("is not lakesink's; Kafka Connect's own topic cannot be shared, so name another")
	}
	return &r, nil
}

// fault returns the first of the records that cannot be read.
func (s *store) fault() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) == 0 {
		return nil
	}
	return s.faults[slices.Min(slices.Collect(maps.Keys(s.faults)))]
}

// get returns a record, which must not be changed, or nil.
func (s *store) get(key string) *record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[key]
}

// all returns the records of a kind, by name.
func (s *store) all(kind string) map[string]*record {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[string]*record{}
	for key, r := range s.records {
		if name, ok := strings.CutPrefix(key, kind); ok {
			found[name] = r
		}
	}
	return found
}

func (s *store) catchUp(ctx context.Context) error {
	if s.topic == nil {
		return nil
	}
	return s.topic.catchUp(ctx)
}

// update replaces a record with what change makes of it. Either may be nil, for none.
//
// There is no leader, and the last record wins. So if another worker's record lands between our read and our write,
// the change is made again on top of that one; or, if it no longer applies, that one is put back.
func (s *store) update(ctx context.Context, key string, change func(*record) (*record, error)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	base, fault := s.values[key], s.faults[key]
	s.watched, s.replaced = key, map[int64][]byte{}
	s.mu.Unlock()
	if fault != nil {
		return refuse(Conflict, "%v", fault)
	}

	// Half an update must not be left behind because the caller has gone.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	for expected := base; ; {
		old, _ := decodeRecord(base) // it was read before
		next, refusal := change(old)
		value := base
		if refusal == nil {
			value = encodeRecord(next)
		}
		if bytes.Equal(value, expected) {
			return refusal
		}
		replaced, err := s.write(ctx, key, value)
		if err != nil {
			return err
		}
		if bytes.Equal(replaced, expected) {
			return refusal
		}
		base, expected = replaced, value
	}
}

func encodeRecord(r *record) []byte {
	if r == nil {
		return nil
	}
	r.Format = storeFormat
	value, _ := json.Marshal(r) // it has only text
	return value
}

// write stores a value, and returns the one that it took the place of.
func (s *store) write(ctx context.Context, key string, value []byte) (replaced []byte, err error) {
	var offset int64
	if s.topic == nil {
		s.apply(&kgo.Record{Key: []byte(key), Value: value})
	} else if offset, err = s.topic.write(ctx, key, value); err == nil {
		err = s.topic.await(ctx, offset+1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replaced[offset], err
}

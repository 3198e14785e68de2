package worker

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

// store is the config topic as a map. Without a topic it is only memory.
type store struct {
	topic   *topic
	changed func()
	writing sync.Mutex // one update at a time from this worker

	resealer      *resealer
	stopResealing func()
	sawExposed    atomic.Bool // a record with exposed secrets has been seen, and may outlast its replacement

	mu       sync.Mutex
	keys     keyring
	values   map[string][]byte
	records  map[string]*record
	faults   map[string]error // of the values that cannot be read
	watched  string           // the key being updated
	replaced map[int64][]byte // the value that each of its records took the place of, by offset
}

func newStore(changed func()) *store {
	return &store{changed: changed, stopResealing: func() {}, values: map[string][]byte{},
		records: map[string]*record{}, faults: map[string]error{}}
}

func openStore(ctx context.Context, file *config.File, log *slog.Logger, changed func()) (*store, error) {
	s := newStore(changed)
	if file.Cluster.ConfigTopic == "" {
		return s, nil
	}
	s.topic = &topic{name: file.Cluster.ConfigTopic, log: log, apply: s.apply}
	s.keys, s.resealer = newKeyring(file.StorageKeys), &resealer{store: s, log: log, wake: newSignal()}
	if err := s.load(ctx, file); err != nil {
		s.close()
		return nil, err
	}
	if err := s.fault(); err != nil {
		log.Error(err.Error())
	}
	ctx, s.stopResealing = context.WithCancel(context.WithoutCancel(ctx))
	s.resealer.wake.notify()
	go s.resealer.run(ctx)
	return s, nil
}

// load reads the whole topic. It refuses one from which connectors would expire, if it may read that setting.
func (s *store) load(ctx context.Context, file *config.File) error {
	if err := s.topic.open(ctx, file, map[string]string{"cleanup.policy": "compact"}, false); err != nil {
		return err
	}
	client, _, _ := s.topic.state()
	if policy := client.TopicConfig(ctx, s.topic.name, "cleanup.policy"); policy != "" && policy != "compact" {
		return fmt.Errorf("%s has cleanup.policy=%s, so connectors would expire: set it to compact", s.topic.name, policy)
	}
	if err := s.topic.catchUp(ctx); err != nil {
		return err
	}
	return s.unreadable()
}

// durable reports whether there is a config topic. Without one, only the file defines connectors.
func (s *store) durable() bool { return s.topic != nil }

// useKeys opens the records again, with other keys.
func (s *store) useKeys(keys []config.Secret) {
	if s.topic == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = newKeyring(keys)
	for key, value := range s.values {
		s.records[key], _ = decodeRecord(key, value, s.keys) // it was read before
		if s.records[key].exposed() {
			s.sawExposed.Store(true)
		}
	}
	s.resealer.wake.notify()
}

func (s *store) keyring() keyring {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys
}

func (s *store) close() {
	s.stopResealing()
	s.topic.close()
}

func (s *store) apply(r *kgo.Record) {
	key := string(r.Key)
	s.mu.Lock()
	decoded, err := decodeRecord(key, r.Value, s.keys)
	if decoded.exposed() {
		s.sawExposed.Store(true)
		if decoded.secrets == plaintext {
			s.resealer.wake.notify()
		}
	}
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

// unreadable returns the first of the records that cannot be read.
func (s *store) unreadable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) == 0 {
		return nil
	}
	return s.faults[slices.Min(slices.Collect(maps.Keys(s.faults)))]
}

// fault says why the worker does not follow the whole topic, if it does not. Secrets that it cannot open do not keep
// it from starting, or those of a lost key could never be sent again.
func (s *store) fault() error {
	unopened := s.all("")
	maps.DeleteFunc(unopened, func(_ string, r *record) bool { return r.secrets != locked })
	if err := s.unreadable(); err != nil || len(unopened) == 0 {
		return err
	}
	return fmt.Errorf("the secrets of %s in %s are sealed with a key that this worker lacks, or the record was altered: "+
		"add that key to config.storage.key, or send the secrets again",
		strings.Join(slices.Sorted(maps.Keys(unopened)), ", "), s.topic.name)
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

// update replaces a record with the result of change. Either may be nil, for none.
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
		keys := s.keyring()
		old, _ := decodeRecord(key, base, keys) // it was read before
		next, refusal := change(old)
		value := base
		if refusal == nil && (!next.equal(old) || old.exposed() && len(keys) > 0) {
			value, refusal = encodeRecord(key, next, keys)
			if refusal != nil {
				value = base
			}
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

// write stores a value, and returns the one that it took the place of.
func (s *store) write(ctx context.Context, key string, value []byte) (replaced []byte, err error) {
	var offset int64
	if s.topic == nil {
		s.apply(&kgo.Record{Key: []byte(key), Value: value})
	} else {
		offset, err = s.topic.write(ctx, key, value)
		if err == nil {
			err = s.topic.await(ctx, offset+1)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replaced[offset], err
}

package worker

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/kafka"
)

// compactionLag is how long the brokers may keep a replaced record of the config topic, once one has held a secret.
const compactionLag = 10 * time.Second

// resealer seals again the secrets that the config topic holds as text or under an older key.
//
// It works when the worker starts, when the keys change, and when a secret arrives as text. A record under an older key
// does not wake it, or two workers that disagree on the first key would seal it in turn for ever.
type resealer struct {
	store *store
	log   *slog.Logger
	wake  signal
}

func (r *resealer) run(ctx context.Context) {
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-retry:
		}
		retry = nil
		if err := r.reseal(ctx); err != nil && ctx.Err() == nil {
			r.log.Error("the secrets in the config topic are not sealed yet; trying again", "error", err)
			retry = time.After(30 * time.Second)
		}
	}
}

func (r *resealer) reseal(ctx context.Context) error {
	hasKey := len(r.store.keyring()) > 0
	for key, stored := range r.store.all("") {
		if !stored.exposed() {
			continue
		}
		if !hasKey {
			r.log.Warn("the config topic holds secrets as text: set config.storage.key to have them sealed", "record", key)
			continue
		}
		if err := r.store.update(ctx, key, func(now *record) (*record, error) { return now, nil }); err != nil {
			return err
		}
		r.log.Info("sealed the secrets", "record", key)
	}
	if !r.store.sawExposed.Load() || !hasKey {
		return nil
	}
	if err := r.lowerCompactionLag(ctx); err != nil {
		r.log.Warn("the config topic's earlier records hold secrets until the brokers compact it, which this worker could not speed up: "+
			"lower the topic's max.compaction.lag.ms, and replace the secrets", "topic", r.store.topic.name, "error", err)
	}
	// Brokers compact only segments that are closed, and close one only when a later record arrives.
	if !backoff.Sleep(ctx, compactionLag+time.Second) {
		return nil
	}
	_, err := r.store.topic.write(ctx, "compaction", nil)
	return err
}

func (r *resealer) lowerCompactionLag(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	client, _, _ := r.store.topic.state()
	lag := kadm.AlterConfig{Name: "max.compaction.lag.ms", Value: new(strconv.FormatInt(compactionLag.Milliseconds(), 10))}
	altered, err := client.Admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{lag}, r.store.topic.name)
	for _, a := range altered {
		err = errors.Join(err, a.Err)
	}
	return err
}

package diff

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
)

// HoldLease is how long workers keep a topic paused after they last heard from its holder.
const HoldLease = 15 * time.Second

// Controller reaches the workers that run a connector.
type Controller interface {
	// Hold returns once no worker writes the topic. None does until Release, or until HoldLease has passed with no
	// further Hold, and it then fences the topic's tables first. A topic has one holder at a time.
	Hold(ctx context.Context, connector, topic, holder string) error
	Release(ctx context.Context, connector, topic, holder string) error
	MarkComplete(ctx context.Context, connector, topic string) error
}

// hold keeps a topic paused for as long as this process lives, or until it is released.
type hold struct {
	controller           Controller
	connector, topic, id string

	stop     context.CancelFunc
	renewing sync.WaitGroup
}

func takeHold(ctx context.Context, controller Controller, connector, topic string) (*hold, error) {
	renewals, stop := context.WithCancel(ctx)
	h := &hold{controller: controller, connector: connector, topic: topic, id: rand.Text(), stop: stop}
	if err := h.renew(ctx); err != nil {
		h.release(ctx) // some workers may have followed
		return nil, err
	}
	h.renewing.Go(func() {
		for backoff.Sleep(renewals, HoldLease/4) {
			_ = h.renew(renewals) // each statement renews too, and is not sent if that fails
		}
	})
	return h, nil
}

func (h *hold) renew(ctx context.Context) error {
	return h.controller.Hold(ctx, h.connector, h.topic, h.id)
}

func (h *hold) release(ctx context.Context) {
	h.stop()
	h.renewing.Wait()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), HoldLease)
	defer cancel()
	_ = h.controller.Release(ctx, h.connector, h.topic, h.id) // or else the lease runs out
}

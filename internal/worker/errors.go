package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
)

// Kind says why a request was refused.
type Kind string

// The kinds of refusal.
const (
	Invalid     Kind = "invalid"
	NotFound    Kind = "not found"
	Conflict    Kind = "conflict"    // with the state of things
	ReadOnly    Kind = "read-only"   // the config file is the truth
	Unavailable Kind = "unavailable" // the same request may succeed later

	notOwner Kind = "elsewhere" // the topic has moved to another worker
	peerGone Kind = "gone"      // the worker that was asked has ended
)

// Refusal is an error that the caller can act on. It keeps its kind from one worker to another.
type Refusal struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

func refuse(kind Kind, format string, args ...any) error {
	return &Refusal{kind, fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of a refusal, or nothing for any other error.
func KindOf(err error) Kind {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Kind
	}
	return ""
}

// invalid phrases the problems of a config as Kafka Connect does, since its clients go by the first words.
func invalid(err error) error {
	bad, ok := errors.AsType[*config.Error](err)
	if !ok {
		return err
	}
	var lines []string
	for _, p := range bad.Problems {
		if strings.HasPrefix(p.Message, config.NoSuchClass) {
			return refuse(Invalid, "%s", p.Message)
		}
		lines = append(lines, p.String())
	}
	return refuse(Invalid, "Connector configuration is invalid and contains the following %d error(s):\n%s",
		len(lines), strings.Join(lines, "\n"))
}

func problem(key, format string, args ...any) error {
	return &config.Error{Problems: []config.Problem{{Key: key, Message: fmt.Sprintf(format, args...)}}}
}

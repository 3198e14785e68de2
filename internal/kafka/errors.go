package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ErrTransient matches, with errors.Is, an error that may go away with no change to the settings or the cluster.
var ErrTransient = errors.New("transient Kafka error")

// recoverable are the codes that the protocol does not call retriable, but that a later attempt gets past.
// See https://kafka.apache.org/protocol#protocol_error_codes.
var recoverable = []*kerr.Error{
	// After joining the group again.
	kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.RebalanceInProgress,
	// With a new producer or a new transaction.
	kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID,
	kerr.OutOfOrderSequenceNumber, kerr.InvalidTxnState, kerr.ConcurrentTransactions, kerr.TransactionAbortable,
	kerr.TransactionCoordinatorFenced, kerr.OperationNotAttempted,
	// With a new token, or once the broker has recovered. MSK throttles sign-ins with the first
	// (https://github.com/twmb/franz-go/issues/109), and Redpanda is free with the second
	// (https://github.com/twmb/franz-go/blob/master/CHANGELOG.md).
	kerr.SaslAuthenticationFailed, kerr.UnknownServerError,
}

// Classify marks an error from a client as ErrTransient, unless it holds a broker's lasting refusal, such as of a
// principal or of a record's size. An error with no Kafka code, such as a timeout, is transient. Nil stays nil.
func Classify(err error) error {
	code, coded := errors.AsType[*kerr.Error](err)
	if err == nil || coded && !code.Retriable && !slices.Contains(recoverable, code) {
		return err
	}
	return transient{err}
}

type transient struct{ error }

func (t transient) Unwrap() []error { return []error{t.error, ErrTransient} }

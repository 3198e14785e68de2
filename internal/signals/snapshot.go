package signals

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The reasons for which a snapshot did not finish, as errors.Is matches them.
var (
	// ErrSpoilt means that it cannot be told whether the whole table was sent. Asking again may do.
	ErrSpoilt       = errors.New("the snapshot cannot be relied on")
	ErrUnknownTable = errors.New("it does not know the table")
	ErrNoKey        = errors.New("the table has no primary key, which an incremental snapshot needs")
)

// Snapshot follows a snapshot through its channel's messages. It does no I/O.
//
// For incremental snapshots Debezium keeps one queue of tables. A notification lists that queue, and has the id of the last signal
// that Debezium has taken, whichever table it is about. So a request has been served once Debezium has taken it, and has then
// finished its table with no other scan of that table waiting.
type Snapshot struct {
	Sent     bool    // the request is in the signal topic
	Heard    int     // notifications of its connector so far
	Taken    bool    // Debezium has read it
	Reading  bool    // and has come to its table
	Share    float64 // of the table that has been read, where keys are numbers; or else 0
	Finished bool
	Rows     int64 // that Debezium says it has read. It is too few after a restart, and can be too many after a failure.
	Err      error // why it will not finish

	request Request
	later   map[string]bool // the ids of the request and of the signals after it, and whether each asks for its table
	lastID  string
	queued  int   // scans of the table that were left after the last notification
	carried int64 // rows of failed scans, which Debezium counts towards the next
	first   *float64
	runs    blockingRuns
}

// Follow returns the Snapshot of a request. Show it all messages from before the request was sent.
func Follow(r Request) *Snapshot { return &Snapshot{request: r, later: map[string]bool{}} }

// Ended reports whether the snapshot has finished or failed.
func (s *Snapshot) Ended() bool { return s.Finished || s.Err != nil }

// See takes the next messages.
func (s *Snapshot) See(messages ...Message) {
	for _, m := range messages {
		switch {
		case s.Ended() || m.connector != s.request.Table.Connector:
		case s.request.Blocking:
			s.seeBlocking(m)
		case m.signal != nil:
			s.seeSignal(m.signal)
		case m.notification.Aggregate == incrementalAggregate:
			s.seeNotification(m.notification)
		}
	}
}

func (s *Snapshot) seeSignal(signal *signal) {
	d := signal.Data
	switch {
	case signal.ID == s.request.ID:
		s.Sent, s.later[signal.ID] = true, true
	case !s.Sent || strings.EqualFold(d.Type, "BLOCKING"):
	case !slices.ContainsFunc(d.Collections, s.mayName):
		if !s.later[signal.ID] { // others may use one id for several signals
			s.later[signal.ID] = false
		}
	case len(d.Conditions) > 0 || d.Condition != "" || d.SurrogateKey != "":
		s.spoil("someone else has asked for a part of the table")
	default:
		s.later[signal.ID] = true
	}
}

// mayName reports whether an entry of data-collections can stand for the table.
func (s *Snapshot) mayName(entry string) bool {
	entry, name := strings.TrimSpace(entry), s.request.Table.String()
	pattern, err := regexp.Compile("^(?:" + entry + ")$")
	return err != nil || pattern.MatchString(name) || strings.NewReplacer(`"`, "", "`", "", "'", "").Replace(entry) == name
}

func (s *Snapshot) spoil(why string) { s.Err = fmt.Errorf("%w: %s", ErrSpoilt, why) }

func (s *Snapshot) seeNotification(n *notification) {
	s.Heard++
	name := s.request.Table.String()
	listed := strings.Count(","+strings.ReplaceAll(n.Data["data_collections"], ",", ",,")+",", ","+strings.ReplaceAll(name, ",", ",,")+",")
	if n.Type == "ABORTED" { // it lists what was stopped, and not the queue
		if s.Taken && (listed > 0 || n.Data["data_collections"] == "") {
			s.Err = errors.New("someone has stopped the snapshot")
		}
		return
	}
	_, known := s.later[n.ID]
	switch {
	case !s.Taken && !known:
	case listed == 0, !s.Taken && n.ID != s.request.ID && listed <= s.queued:
		s.spoil("Debezium has dropped the request, as it can when it restarts")
	case s.Taken && listed > s.queued && n.ID != s.lastID && !s.asksAgain():
		s.spoil("someone else has asked for the table through another channel, perhaps for a part of it")
	default:
		s.Taken = true
	}
	s.queued, s.lastID = listed, n.ID
	ours := s.Taken && s.Err == nil
	switch {
	case n.Type == "TABLE_SCAN_COMPLETED":
		s.seeCompletion(n, ours)
	case n.Type == "IN_PROGRESS" && ours && listed == 1 && n.Data["current_collection_in_progress"] == name:
		s.Reading = true
		s.estimate(n.Data["last_processed_key"], n.Data["maximum_key"])
	}
}

// asksAgain accounts for one more scan of the table by a later signal for all of it, if there is one.
func (s *Snapshot) asksAgain() bool {
	for id, asks := range s.later {
		if asks && id != s.request.ID {
			s.later[id] = false
			return true
		}
	}
	return false
}

func (s *Snapshot) seeCompletion(n *notification, ours bool) {
	total, _ := strconv.ParseInt(n.Data["total_rows_scanned"], 10, 64)
	status, rows := n.Data["status"], max(0, total-s.carried)
	if s.carried = total; status == "SUCCEEDED" {
		s.carried = 0
	}
	if n.Data["scanned_collection"] != s.request.Table.String() {
		return
	}
	s.queued--
	switch {
	case !ours:
	case status == "SUCCEEDED":
		s.Finished, s.Rows = s.queued == 0, rows
	case status == "EMPTY":
		s.Finished, s.Rows = s.queued == 0, 0
	case status == "UNKNOWN_SCHEMA":
		s.Err = unknown(s.request.Table)
	case status == "NO_PRIMARY_KEY":
		s.Err = ErrNoKey
	default:
		s.Err = unreadable(s.request.Table, status)
	}
}

// estimate goes by the first column of the key, from where the first chunk ended.
func (s *Snapshot) estimate(last, maximum string) {
	last, _, _ = strings.Cut(last, ",")
	maximum, _, _ = strings.Cut(maximum, ",")
	at, atErr := strconv.ParseInt(last, 10, 64)
	end, endErr := strconv.ParseInt(maximum, 10, 64)
	if atErr != nil || endErr != nil {
		return
	}
	if s.first == nil {
		s.first = new(float64(at))
	}
	if span := float64(end) - *s.first; span > 0 {
		s.Share = min(1, max(0, (float64(at)-*s.first)/span))
	}
}

// Silence says what to check when Debezium has said nothing for a while.
func (s *Snapshot) Silence(c Channel) string {
	if s.Taken && s.request.Blocking {
		return "Debezium has begun the snapshot, but has gone quiet. Check that it runs"
	}
	if s.Taken {
		return "Debezium has taken the request, but has gone quiet. Check that it runs, that the snapshot is not paused, and that it " +
			"captures the table in its signal.data.collection"
	}
	return fmt.Sprintf("Debezium has not answered. Check that connector %s runs, that its signal.enabled.channels has kafka, that its "+
		"signal.kafka.topic is %s, and that it has a signal.data.collection or read.only=true. %s",
		s.request.Table.Connector, c.Signals, c.NotificationAdvice())
}

// NotificationAdvice names the settings with which Debezium says how a snapshot goes.
func (c Channel) NotificationAdvice() string {
	topic := c.Notifications
	if topic == "" {
		topic = c.Signals
	}
	return "Debezium needs notification.enabled.channels=sink and notification.sink.topic.name=" + topic
}

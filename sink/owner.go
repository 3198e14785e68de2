package sink

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
)

// owner stands for the connector's consumer group. Two groups on one topic would not fence each other.
func (s *Sink) owner() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.connector.Group))) }

// checkOwner refuses a table that another connector fills from this very topic.
func (f *Feed) checkOwner(name databricks.Name, table *databricks.Table) error {
	owner := property(table, propOwner)
	if f.mends || owner == "" || owner == f.sink.owner() ||
		property(table, propTopic) != f.topic.Name || kafkaID(property(table, propTopicID)) != kafkaID(f.opts.TopicID) {
		return nil
	}
	text := fmt.Sprintf("connector %s, under another consumer group, already writes this topic to the table", property(table, propConnector))
	if shown := shownBy(&f.topic.Columns, table); len(shown) > 0 {
		return errors.New(name.String() + ": " + text + ", and hides " + commas(shown) + ", which this one would not. " +
			"Give this connector the same rules, or another table with table.name")
	}
	return &Stop{Table: name, Reason: mark.Reason{Text: text},
		Advice: "Give this connector another table with table.name. If it is meant to take the other's place, run lakesink accept"}
}

//go:build !real

package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/recording"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// plain emits a record without schemas.
func plain(s *debezium.Table, key, value string) {
	r := recording.Record{Topic: s.Topic, Key: []byte(key), Time: s.Now}
	if value != "" {
		r.Value = []byte(value)
	}
	s.Records = append(s.Records, r)
}

func TestAHiddenColumnThatIsRenamedStaysHidden(t *testing.T) {
	for name, rule := range map[string]settings{"hash": hashing("email"), "redact": {"column.redact": "email"}, "exclude": {"column.exclude": "email"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, n int32, email string?") // a rename of the last column looks like a drop and an add
			s.Insert(1, 1, "private@1")
			f.sync(f.config(rule), s)
			s.Columns[2].Name = "mail"
			s.Insert(2, 2, "private@2")
			f.stops(f.config(rule), s, "no longer have email", "now have mail", "add its new name")

			renamed := f.config(merged(settings{"column.rename": "mail:email"}, rule))
			switch name {
			case "hash":
				f.runOnce(renamed)
				f.expect("SELECT * FROM $t", "1 | 1 | "+hashed("private@1"), "2 | 2 | "+hashed("private@2"))
			case "redact":
				f.runOnce(renamed)
				f.expect("SELECT * FROM $t", "1 | 1 | NULL", "2 | 2 | NULL")
			default:
				f.stops(renamed, s, "no longer have email")
				f.runOnce(f.config(settings{"column.exclude": "email, mail"}))
				f.expect("SELECT * FROM $t", "1 | 1", "2 | 2")
			}
		})
		t.Run(name+", where the events show the rename", func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, email string?, n int32")
			s.Insert(1, "private@1", 1)
			f.sync(f.config(rule), s)
			s.Columns[1].Name = "mail"
			s.Insert(2, "private@2", 2)
			f.sync(f.config(rule), s)
			s.Insert(3, "private@3", 3)
			f.sync(f.config(rule), s)
			var want []string
			for _, id := range []string{"1", "2", "3"} {
				want = append(want, id+" | "+map[string]string{"hash": hashed("private@"+id) + " | ", "redact": "NULL | "}[name]+id)
			}
			f.expect("SELECT * FROM $t", want...)
		})
	}
	t.Run("with its new name in the rule", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32, email string?, n int32")
		s.Insert(1, "private@1", 1)
		f.sync(f.config(hashing("email")), s)
		s.Columns[1].Name = "mail"
		s.Insert(2, "private@2", 2)
		f.sync(f.config(hashing("email, mail")), s)
		f.expect("SELECT id, mail FROM $t", "1 | "+hashed("private@1"), "2 | "+hashed("private@2"))
	})
	t.Run("without schemas", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32")
		plain(s, `{"id":1}`, `{"id":1,"email":"private@1"}`)
		plain(s, `{"id":2}`, `{"id":2,"email":null,"n":2}`)
		plain(s, `{"id":3}`, `{"id":3,"mail":"private@3","n":3}`)
		f.stops(f.config(hashing("email")), s, "offset 2", "now have mail")
		f.stops(f.config(hashing("email")), s, "offset 2", "now have mail")
		f.expect("SELECT * FROM $t", "1 | "+hashed("private@1")+" | NULL", "2 | NULL | 2")
	})
	t.Run("in envelopes without schemas", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32")
		plain(s, `{"id":1}`, `{"before":null,"after":{"id":1,"email":"private@1"},"source":{"table":"t"},"op":"c"}`)
		plain(s, `{"id":2}`, `{"before":null,"after":{"id":2,"mail":"private@2"},"source":{"table":"t"},"op":"c"}`)
		f.stops(f.config(hashing("email")), s, "offset 1", "now have mail")
	})
	t.Run("in a key that comes alone", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32")
		plain(s, `{"email":"private@1"}`, `{"email":"private@1"}`)
		plain(s, `{"mail":"private@1"}`, "")
		f.stops(f.config(hashing("email", appending)), s, "offset 1", "now have mail")
	})
	t.Run("or dropped", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32, email string?")
		s.Insert(1, "private@1")
		s.Columns = debezium.Columns("id int32")
		s.Insert(2)
		s.Columns = debezium.Columns("id int32, n int32?")
		s.Insert(3, 3)
		f.sync(f.config(hashing("email")), s)
		f.expect("SELECT id, n FROM $t", "1 | NULL", "2 | NULL", "3 | 3")
	})
}

func TestARuleThatMatchesNoColumnStopsBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	people, orders := f.source("people", 2, "id int32, email string"), f.source("orders", 1, "id int32")
	people.Insert(1, "private@1")
	orders.Insert(1)
	f.send(orders)
	f.stops(f.config(hashing("emial")), people, "column.hash names emial", "This topic has id, email")
	f.stops(f.config(settings{"overrides": "p", "overrides.p.topics": ".*poeple", "overrides.p.column.redact": "email", "topics.regex": f.prefix + ".*p...le"}),
		people, "matches no topic")
	f.mentions(f.check(f.config(hashing("emial")), 1), "column.hash names emial")
	f.check(f.config(hashing("email")), 0)
	if sent := f.statements(""); len(sent) > 0 {
		t.Fatalf("sent %q", sent)
	}
	f.runOnce(f.config(hashing("email"))) // it need not match in every topic
	f.expect("SELECT * FROM $orders", "1")
}

func TestATopicWaitsForTheOneThatHasARulesColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	people, orders := f.source("people", 1, "id int32, email string"), f.source("orders", 1, "id int32")
	orders.Insert(1)
	f.send(orders)
	p, _ := f.startWorker(f.config(quickSession(hashing("email"))))
	p.awaitState(orders.Topic, processor.Stopped, "would hide nothing")
	f.mentions(p.steer(2, "accept", orders.Topic), "not stopped by anything that can be accepted")
	people.Insert(1, "private@1")
	f.send(people)
	f.await("SELECT * FROM $orders", "1")
}

func TestHidingOldRowsSurvivesAFailureAndHashesNothingTwice(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, email string?")
	for id := range 5 {
		s.Insert(id, fmt.Sprint("private@", id))
	}
	f.sync(f.config(nil), s)
	config := f.config(hashing("email", settings{"staging": "none", "staging.literal.rows": 2}))
	f.onMerge("sha2", func(n int, st *workspace.Statement) {
		if n == 2 {
			st.Fail("INSUFFICIENT_PERMISSIONS", "no MODIFY")
		}
	})
	f.stops(config, s, "hiding column email")
	f.runOnce(config)
	for id := range 5 {
		f.expect(fmt.Sprint("SELECT email FROM $t WHERE id = ", id), hashed(fmt.Sprint("private@", id)))
	}
}

func TestARuleThatIsLiftedOrGetsAnotherKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id string, email string?")
	s.Insert("a", "private@1")
	f.sync(f.config(hashing("id, email")), s)
	s.Update("a", "private@2")
	f.stops(f.config(hashing("id, email", settings{"column.hash.key": "another"})), s, "key column id is no longer hashed", "lakesink accept")
	f.marks(f.config(hashing("id")), s, "column email as an earlier rule")
	f.expect("SELECT * FROM $t", hashed("a")+" | private@2")
}

func TestDeadLettersOfATopicWithHiddenColumnsHoldOnlyAPlace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "email string, n int32")
	s.Insert("private@1", 1)
	s.Insert("private@2", 300)
	f.marks(f.config(hashing("email", f.tolerant(), settings{"column.types": "n:TINYINT"})), s, "dead letters")
	letter := f.deadLetters(1)[0]
	f.mentions(headers(letter), "__connect.errors.offset=1", "TINYINT")
	if bytes.Contains(append(letter.Key, letter.Value...), []byte("private")) || strings.Contains(headers(letter), "private") {
		t.Errorf("the letter is %s %s %s", letter.Key, letter.Value, headers(letter))
	}

	p, _ := f.startWorker(f.config(quickSession(hashing("email", f.tolerant(), settings{"column.types": "n:INT"}))))
	p.awaitIncomplete(s.Topic, "dead letters")
	f.mentions(p.steer(0, "replay", s.Topic), "1 applied")
	f.expect("SELECT * FROM $t", hashed("private@1")+" | 1", hashed("private@2")+" | 300")
	p.awaitIncomplete(s.Topic)
	f.expectCauses("t")
}

func TestASecondConnectorOnOneTopicAndTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, email string, notes string")
	rules := hashing("email", settings{"column.exclude": "notes"})
	first := f.config(rules)
	s.Insert(1, "private@1", "private")
	f.sync(first, s)
	group := settings{"consumer.override.group.id": f.name + "-second"}
	f.stops(f.config(merged(settings{"table.shared": true}, group)), s, "already writes this topic", "hides email, notes")

	p, _ := f.startWorker(f.config(quickSession(merged(settings{}, rules, group))))
	p.awaitState(s.Topic, processor.Stopped, "already writes this topic", "lakesink accept")
	p.steer(0, "accept", s.Topic)
	s.Insert(2, "private@2", "private")
	f.send(s)
	f.await("SELECT * FROM $t", "1 | "+hashed("private@1"), "2 | "+hashed("private@2"))
	p.awaitIncomplete(s.Topic)
	f.stops(first, s, "already writes this topic")
}

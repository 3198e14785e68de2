package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/secret"
	"github.com/lakesink/lakesink/sink/batch"
)

// Connect leads to the REST API of the Kafka Connect cluster that runs Debezium. With no URL, it is not asked.
type Connect struct {
	URL      secret.Text // may hold a user and a password
	Username string
	Password secret.Text
}

const (
	connectTimeout  = 20 * time.Second
	maxConnectReply = 64 << 20
)

// debezium is one of Debezium's connectors. Its config holds passwords, and so do the names of some settings and the
// traces of its tasks, so nothing of these is ever printed.
type debezium struct {
	name   string
	config map[string]string
	states []string // its own, and its tasks'

	sharesSignals bool // another connector reads its signal topic in the same consumer group
}

// checkConnect returns Debezium's connectors, and whether they could be read.
func checkConnect(ctx context.Context, c Connect, report *section) ([]*debezium, bool) {
	if c.URL == "" {
		return nil, false
	}
	all, err := c.connectors(ctx)
	if err != nil {
		report.add(failed, "connect", "Kafka Connect: %v", err)
		return nil, false
	}
	report.add(passed, "connect", "%s has %s", hosts(string(c.URL)), count(len(all), "Debezium connector"))
	for _, d := range all {
		d.sharesSignals = slices.ContainsFunc(all, func(other *debezium) bool {
			return other != d && other.config["signal.kafka.topic"] != "" &&
				other.config["signal.kafka.topic"] == d.config["signal.kafka.topic"] && other.signalGroup() == d.signalGroup()
		})
	}
	return all, true
}

func (c Connect) connectors(ctx context.Context) (all []*debezium, err error) {
	type state struct{ State string }
	var reply map[string]struct {
		Info   struct{ Config map[string]string }
		Status struct {
			Connector state
			Tasks     []state
		}
	}
	if err := c.get(ctx, &reply); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(reply)) {
		d := &debezium{name: name, config: reply[name].Info.Config, states: []string{reply[name].Status.Connector.State}}
		for _, task := range reply[name].Status.Tasks {
			d.states = append(d.states, task.State)
		}
		if d.prefix() != "" && d.engine() != "" {
			all = append(all, d)
		}
	}
	return all, nil
}

// get reads every connector's config and status. Its errors quote neither the URL nor the reply.
func (c Connect) get(ctx context.Context, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet,
		strings.TrimSuffix(string(c.URL), "/")+"/connectors?expand=info&expand=status", nil)
	// A password with a bare / ? or # in it would be taken for a host and a path.
	if err != nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.User == nil && strings.Contains(string(c.URL), "@") {
		return errors.New("--connect-url is not of the form http://user:password@host:port; in a password, write @ / ? # as %40 %2F %3F %23")
	}
	if req.URL.User == nil && c.Username != "" {
		req.SetBasicAuth(c.Username, string(c.Password))
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return fmt.Errorf("it did not answer: %w; check --connect-url", err)
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden:
		return errors.New("it refused the sign-in; set LAKESINK_CONNECT_USERNAME and LAKESINK_CONNECT_PASSWORD")
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("it answered with the status %d; check --connect-url", resp.StatusCode)
	case json.NewDecoder(io.LimitReader(resp.Body, maxConnectReply)).Decode(reply) != nil:
		return errors.New("its answer is not a whole list of connectors; check --connect-url")
	default:
		return nil
	}
}

func (d *debezium) prefix() string {
	return cmp.Or(d.config["topic.prefix"], d.config["database.server.name"])
}

func (d *debezium) signalGroup() string {
	return cmp.Or(d.config["signal.consumer.group.id"], d.config["signal.kafka.groupId"], "kafka-signal")
}

// engine is the kind of database, or empty if the connector is not Debezium's. Connect takes a class by its last word too.
func (d *debezium) engine() string {
	class := strings.ToLower(d.config["connector.class"])
	dot := strings.LastIndexByte(class, '.')
	engine := strings.TrimSuffix(class[dot+1:], "connector")
	if strings.HasPrefix(class, "io.debezium.") ||
		dot < 0 && slices.Contains([]string{"postgres", "mysql", "mariadb", "sqlserver", "oracle", "db2"}, engine) {
		return engine
	}
	return ""
}

// writes goes by the name in the topic's events, which a transform that routes them leaves alone, or else by its own.
func (d *debezium) writes(t *topic) bool {
	if slices.ContainsFunc(t.events, func(e *batch.Event) bool { return e.Source.Name != "" }) {
		return slices.ContainsFunc(t.events, func(e *batch.Event) bool { return e.Source.Name == d.prefix() })
	}
	return strings.HasPrefix(t.name, d.prefix()+".")
}

// checkDebezium returns a section for each of the connectors that write the topics.
func checkDebezium(all []*debezium, topics []*topic, head *section) (sections []*section) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return t.settings == nil || t.rowless() })
	for _, d := range all {
		own := slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return !d.writes(t) })
		for _, t := range own {
			t.settingsKnown = true
		}
		if len(own) > 0 {
			sections = append(sections, d.check(own))
		}
	}
	if others := slices.DeleteFunc(topics, func(t *topic) bool { return t.settingsKnown }); len(others) > 0 {
		head.add(unknown, "connect", "no Debezium connector has the topic.prefix of %s", few(names(others)))
	}
	return sections
}

func (d *debezium) check(topics []*topic) *section {
	report := &section{title: "Debezium connector " + d.name}
	for _, state := range []string{"FAILED", "STOPPED", "PAUSED"} {
		if slices.Contains(d.states, state) {
			report.add(warned, "state", "it or its task is %s, so it sends nothing; see its status in Kafka Connect", state)
			break
		}
	}
	keepsNull := slices.ContainsFunc(topics, func(t *topic) bool {
		sample := traitsOf(t)
		return sample != nil && sample.keepsNull
	})
	said := map[string]bool{}
	for _, t := range topics {
		for _, r := range settingRules(d, t, keepsNull) {
			if l, text := r.judge(d); text != "" && !said[text] {
				said[text] = true
				report.add(l, r.subject, "%s", text)
			}
		}
		if table := d.config["signal.data.collection"]; table != "" && strings.HasSuffix(d.prefix()+"."+table, t.name) {
			report.add(warned, "signals", "%s is the topic of its signal table, and would become a table; leave it out of the topics", t.name)
		}
	}
	if len(report.findings) == 0 {
		report.add(passed, "settings", "none is known to lose data")
	}
	return report
}

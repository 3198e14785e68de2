package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
)

func newConnector(t *testing.T, host, more string) *config.Connector {
	t.Helper()
	file, err := config.Parse("test.yaml", fmt.Appendf(nil,
		"name: shop\ntopics.regex: .*\nbootstrap.servers: kafka.invalid:9092\ndatabricks: {host: %q, token: t, warehouse.id: w}\n%s", host, more))
	if err != nil {
		t.Fatal(err)
	}
	return file.Connectors[0]
}

func newTopic(t *testing.T, c *config.Connector, name string) *topic {
	t.Helper()
	settings, err := c.Topic(name)
	if err != nil {
		t.Fatal(err)
	}
	return &topic{name: name, settings: settings, partitions: []partition{{committed: -1}}, report: &section{}}
}

// expect compares the findings' levels and subjects.
func expect(t *testing.T, what string, findings []*Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprint(f.Level, " ", f.Subject))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: found %q, want %q", what, got, want)
	}
}

func TestSampleRanges(t *testing.T) {
	for p, want := range map[partition][2]kafka.Range{
		{start: 0, stable: 100, committed: -1}:  {{From: 0, To: 10}, {From: 90, To: 100}},
		{start: 0, stable: 100, committed: 40}:  {{From: 40, To: 50}, {From: 90, To: 100}},
		{start: 0, stable: 100, committed: 100}: {{From: 90, To: 100}, {From: 100, To: 100}},
		{start: 5, stable: 18, committed: 2}:    {{From: 5, To: 15}, {From: 15, To: 18}},
	} {
		if got := [2]kafka.Range{p.oldest(), p.newest()}; got != want {
			t.Errorf("%+v: got %v, want %v", p, got, want)
		}
	}
}

func TestGaps(t *testing.T) {
	for _, c := range []struct {
		committed int64
		settings  string
		want      []string
	}{
		{10, "", nil},
		{20, "", nil},
		{9, "", []string{"FAIL offsets"}},
		{21, "", []string{"FAIL offsets"}},
		{9, "offsets.lost: continue", []string{"warn offsets"}},
		{-1, "", []string{"warn offsets"}},
		{-1, "start.from: group:old", nil},
	} {
		topic := newTopic(t, newConnector(t, "ws.invalid", c.settings), "shop.public.orders")
		topic.partitions = []partition{{start: 10, stable: 20, end: 20, committed: c.committed}}
		topic.checkGaps()
		expect(t, fmt.Sprint(c.committed, " ", c.settings), topic.report.findings, c.want...)
	}
}

func TestTopicsCollideOnlyByAccident(t *testing.T) {
	for settings, want := range map[string][]string{"": {"FAIL table"}, "table.shared: true": nil, "table.name: '{topic}'": nil} {
		c := newConnector(t, "ws.invalid", settings)
		topics := []*topic{newTopic(t, c, "eu.public.orders"), newTopic(t, c, "us.public.orders")}
		checkCollisions(c, topics, claims{})
		expect(t, settings, topics[1].report.findings, want...)
	}
}

func TestSourceSettingsThatLoseData(t *testing.T) {
	const row = `{"type":"struct","optional":true,"field":"%s","fields":[
		{"field":"qty","type":"int32","optional":true,"default":1},
		{"field":"at","type":"int64","name":"org.apache.kafka.connect.data.Timestamp"}]}`
	event := func(qty string) *kgo.Record {
		return &kgo.Record{Value: fmt.Appendf(nil, `{"schema":{"type":"struct","name":"shop.public.orders.Envelope","fields":[`+row+`,`+row+`,
			{"field":"source","type":"struct","fields":[{"field":"connector","type":"string"}]},{"field":"op","type":"string"}]},
			"payload":{"before":null,"after":{"qty":%s,"at":0},"source":{"connector":"postgresql"},"op":"c"}}`, "before", "after", qty)}
	}
	always := []string{"warn no key", "warn no runId", "note truncates"}
	for _, c := range []struct {
		qty, settings string
		want          []string
	}{
		{"1", "", []string{"warn defaults", "warn times"}},
		{"null", "", []string{"warn times"}},
		{"1", "column.exclude: at", []string{"warn defaults"}},
	} {
		connector := newConnector(t, "ws.invalid", c.settings)
		orders := newTopic(t, connector, "shop.public.orders")
		orders.keep(event(c.qty))
		orders.decode(t.Context())
		expect(t, c.qty+" "+c.settings, checkSources(connector, []*topic{orders}).findings, append(c.want, always...)...)
	}
}

func TestBadRecordsCountOnlyAheadOfTheGroup(t *testing.T) {
	for committed, want := range map[int64][]string{3: {"FAIL records"}, 4: nil} {
		c := newConnector(t, "ws.invalid", "")
		orders := newTopic(t, c, "shop.public.orders")
		orders.partitions[0].committed = committed
		orders.keep(&kgo.Record{Offset: 3, Value: []byte(`{"broken`)})
		orders.decode(t.Context())
		orders.reportBadRecords(c)
		expect(t, fmt.Sprint("committed ", committed), orders.report.findings, want...)
	}
}

func TestARefusedLookUpComesWithItsGrant(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/catalogs/") {
			http.Error(w, `{"error_code":"PERMISSION_DENIED"}`, http.StatusForbidden)
			return
		}
		fmt.Fprint(w, `{"userName":"robot","name":"small","state":"STOPPED"}`)
	}))
	defer server.Close()
	findings := Workspace(t.Context(), newConnector(t, server.URL, "staging: none"), t.TempDir())
	expect(t, "findings", findings, "ok sign-in", "ok warehouse", "note staging", "FAIL grants")
	if got := findings[len(findings)-1].Details; !slices.Equal(got, []string{"GRANT USE CATALOG ON CATALOG `main` TO `robot`;"}) {
		t.Errorf("the advice is %q", got)
	}
}

func TestReport(t *testing.T) {
	s := &section{title: "Topic t"}
	s.add(failed, "table", "no %s", "key").Details = []string{"a\nb"}
	s.add(warned, "records", "\x1b[2J")
	var text strings.Builder
	p := &printer{w: &text, counts: map[level]int{}}
	p.print(&section{title: "Empty"}, s)
	p.summarize()
	const start = "Topic t\n  FAIL    table         no key\n                          a\n                          b\n  warn    records"
	if got := text.String(); !strings.HasPrefix(got, start) || !strings.HasSuffix(got, "\n1 check failed, 1 warning.\n") || strings.Contains(got, "\x1b") {
		t.Errorf("got\n%s", got)
	}
}

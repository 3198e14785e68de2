//go:build !real

package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakesink/lakesink/testenv/recording"
)

// The fixtures have exported 0, 1 and 2 of this table, with a look-back of 1.
var afterTheFixtures = []string{
	"CREATE SCHEMA main.shop", "CREATE TABLE main.shop.t (id BIGINT NOT NULL, CONSTRAINT pk PRIMARY KEY (id))", "INSERT INTO main.shop.t SELECT * FROM range(4)",
}

func TestAnExportGoesOnFromAStateOfFormat1(t *testing.T) {
	o := ownOutlet(t, afterTheFixtures...)
	saved, err := os.ReadFile("testdata/export-state-1.json")
	o.must(err)
	state := filepath.Join(o.home, "state.json")
	from := func(text []byte) *invocation {
		o.must(os.WriteFile(state, text, 0o600))
		return o.export("--table", "shop.t", "--mode", "watermark", "--cursor", "id", "--lookback", "1", "--state", state)
	}
	from(saved).end(0)
	o.equal(o.take("main.shop.t"), "3")

	written, err := os.ReadFile(state)
	o.must(err)
	var before, after struct{ Tables map[string]json.RawMessage }
	o.must(json.Unmarshal(saved, &before))
	o.must(json.Unmarshal(written, &after))
	for _, other := range []string{"main.shop.orders", "main.shop.visits"} {
		o.equal([]string{string(after.Tables[other])}, string(before.Tables[other]))
	}

	from(append([]byte("\ufeff"), bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n"))...)).end(0)
	o.equal(o.take("main.shop.t"), "3")
	from(bytes.Replace(saved, []byte(`"format": 1`), []byte(`"format": 3`), 1)).end(2, "newer lakesink")
	from(saved[:100]).end(2, state, "cannot be used")
	o.equal(o.files("main.shop.t"))
}

func TestASourceConnectorGoesOnFromOffsetsOfFormat1(t *testing.T) {
	o := ownOutlet(t, afterTheFixtures...)
	saved, err := os.ReadFile("testdata/export-offsets-1.jsonl")
	o.must(err)
	topic := o.name + ".offsets"
	o.createTopics(map[string]int32{topic: 1})
	store := func(lines []byte) {
		for line := range bytes.Lines(bytes.ReplaceAll(lines, []byte(`"lake"`), []byte(`"`+o.name+`"`))) {
			var r struct{ Key, Value json.RawMessage }
			o.must(json.Unmarshal(line, &r))
			o.produce(recording.Record{Topic: topic, Key: r.Key, Value: r.Value})
		}
	}
	store(saved)
	config := o.config(nil, settings{"connectors": []settings{o.polling(settings{
		"name": o.name, "export.tables": "main.shop.t", "export.lookback": "1", "offsets.storage.topic": topic,
	})}})
	p, api := o.startWorker(config)
	api.await(o.path("/offsets"), watermarkIs(3))
	api.expect("GET "+o.path("/offsets"), nil, http.StatusOK, `{"table":"main.shop.orders"},"offset":{"version":5,"rows_sent":900000}`)
	p.stop()
	o.equal(o.exported(o.prefix+"lake.shop.t"), `r {"id":3} null {"id":3}`)

	store(bytes.ReplaceAll(saved, []byte(`"format":1`), []byte(`"format":3`)))
	o.mentions(o.start("run", "-c", config, "--once").expectExit(2), "newer lakesink")
}

func TestAWatermarkOfFormat1ThatIsInTheFutureIsGivenUp(t *testing.T) {
	o := ownOutlet(t, sameDay(1)...)
	state := filepath.Join(o.home, "state.json")
	o.must(os.WriteFile(state, []byte(`{"format":1,"tables":{"`+o.table("t")+
		`":{"mode":"watermark","cursor":"day","watermark":"9999-12-31","window":["07c41d9be05a3f2"]}}}`), 0o600))
	o.export(append(byDay, "--state", state)...).end(0, "every row is exported again", "up to day 2021-01-01")
	o.equal(o.take("$t"), "0", "1")
}

// The stored sums are of hashes that the warehouse computes, so a change to those would send every row again.
func TestAnExportGoesOnFromAStateOfFormat2(t *testing.T) {
	o := ownOutlet(t, append(afterTheFixtures, "INSERT INTO main.shop.t VALUES (-1)")...)
	saved, err := os.ReadFile("testdata/export-state-2.json")
	o.must(err)
	state := filepath.Join(o.home, "state.json")
	o.must(os.WriteFile(state, saved, 0o600))
	o.export("--table", "shop.t", "--mode", "watermark", "--cursor", "id", "--lookback", "1", "--state", state).end(0)
	o.equal(o.take("main.shop.t"), "-1", "3")

	written, err := os.ReadFile(state)
	o.must(err)
	var before, after struct{ Tables map[string]json.RawMessage }
	o.must(json.Unmarshal(saved, &before))
	o.must(json.Unmarshal(written, &after))
	o.equal([]string{string(after.Tables["main.shop.visits"])}, string(before.Tables["main.shop.visits"]))
}

func TestASourceConnectorGoesOnFromOffsetsOfFormat2(t *testing.T) {
	o := ownOutlet(t, append(afterTheFixtures, "INSERT INTO main.shop.t VALUES (-1)")...)
	saved, err := os.ReadFile("testdata/export-offsets-2.jsonl")
	o.must(err)
	topic := o.name + ".offsets"
	o.createTopics(map[string]int32{topic: 1})
	var r struct{ Key, Value json.RawMessage }
	o.must(json.Unmarshal(bytes.ReplaceAll(saved, []byte(`"lake"`), []byte(`"`+o.name+`"`)), &r))
	o.produce(recording.Record{Topic: topic, Key: r.Key, Value: r.Value})
	o.runOnce(o.config(nil, settings{"connectors": []settings{o.polling(settings{
		"name": o.name, "export.tables": "main.shop.t", "export.lookback": "1", "offsets.storage.topic": topic, "topic.prefix": "format2",
	})}}))
	o.equal(slices.Sorted(slices.Values(o.exported("format2.shop.t"))), `r {"id":-1} null {"id":-1}`, `r {"id":3} null {"id":3}`)
}

//go:build !real

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestCheckSaysWhetherEachTableCanHeal(t *testing.T) {
	f := newFixture(t)
	orders, keyless := f.source("orders", 1, "id int32"), f.source("keyless", 1, "id int32")
	keyless.Key = nil
	orders.Insert(1)
	keyless.Insert(1)
	f.send(orders, keyless)
	signals := f.prefix + "signal"
	config := func(topic string, more settings, worker ...settings) string {
		return f.config(merged(settings{"topics.regex": regexp.QuoteMeta(topic), "heal.signal.topic": signals}, more), worker...)
	}

	f.mentions(f.check(config(orders.Topic, settings{"heal.signal.topic": nil}), 0), "note healing off")
	f.mentions(f.check(config(orders.Topic, nil), 1), "FAIL signals "+signals+" does not exist", "unsure healing")
	f.createTopics(map[string]int32{signals: 1})
	f.mentions(f.check(config(orders.Topic, nil), 0), "ok healing by signals on "+signals)
	f.mentions(f.check(config(orders.Topic, settings{"table.mode": "append"}), 0), "an append table never heals")
	f.mentions(f.check(config(keyless.Topic, settings{"table.keys": "id"}), 0), "warn healing none: Debezium's incremental snapshots need a key")

	notPostgres := httptest.NewServer(http.NotFoundHandler())
	defer notPostgres.Close()
	url := "postgres://me:private-value@" + notPostgres.Listener.Addr().String() + "/shop?sslmode=disable&connect_timeout=1"
	report := f.check(config(orders.Topic, settings{"heal.source": "shop"}, settings{"sources.shop": url}), 1)
	f.mentions(report, "FAIL source shop cannot be read", "ok healing by signals on")
	f.checkOmits(report, "private-value")
}

func TestCheckReadsDebeziumsSettings(t *testing.T) {
	f := newFixture(t)
	orders := f.source("orders", 1, "id int32")
	orders.Insert(1)
	f.send(orders)
	connector := func(prefix string) settings {
		return settings{
			"info": settings{"config": settings{
				"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "topic.prefix": prefix,
				"database.password": "private-value", "column.mask.hash.SHA-256.with.salt.private-value": "public.orders.card",
				"decimal.handling.mode": "double", "unavailable.value.placeholder": "private-value",
			}},
			"status": settings{"connector": settings{"state": "RUNNING"}, "tasks": []settings{{"state": "FAILED", "trace": "private-value"}}},
		}
	}
	connect := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "private-value":
			http.Error(w, "private-value", http.StatusUnauthorized)
		case r.URL.Path != "/connectors":
			_, _ = w.Write([]byte("private-value"))
		default:
			_ = json.NewEncoder(w).Encode(settings{"ours": connector(orders.Prefix), "theirs": connector("other")})
		}
	}))
	defer connect.Close()
	check := func(url string, code int) string {
		report := spaces.ReplaceAllString(f.start("check", "-c", f.config(nil), "--connect-url", url).expectExit(code), " ")
		f.Log("\n" + report)
		f.checkOmits(report, "private-value", "theirs")
		return report
	}
	signedIn := strings.Replace(connect.URL, "//", "//me:private-value@", 1)

	f.mentions(check(signedIn, 0), "has 2 Debezium connectors", "Debezium connector ours", "is FAILED", "set skipped.operations=none",
		"set decimal.handling.mode=precise", "column.mask.*", "warn placeholder", "the Connect worker's converter")
	f.mentions(check(connect.URL, 1), "refused the sign-in")
	f.mentions(check(signedIn+"/elsewhere", 1), "not a whole list of connectors")
	f.mentions(check(strings.Replace(signedIn, "value@", "value/@", 1), 1), "--connect-url is not of the form")
}

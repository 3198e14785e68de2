//go:build real

package e2e

import (
	"net/http"
	"testing"
)

func TestTheConsoleDropsNoRule(t *testing.T) {
	f := newFixture(t)
	topic := f.name + "-users" // which is also the alias that the page would give its settings
	f.createTopics(map[string]int32{topic: 1})
	_, api := f.startWorker(f.clusterConfig(nil))
	api.expect("PUT /lakesink/v1/connections/lake", settings{"databricks.catalog": "main"}, http.StatusNoContent)
	api.expect("POST /connectors", settings{"name": f.name, "initial_state": "PAUSED", "config": settings{
		"connection": "lake", "topics.regex": topic + ".*",
		"overrides": topic, "overrides." + topic + ".topics": topic + ".*", "overrides." + topic + ".column.redact": "card",
	}}, http.StatusCreated)
	b := f.browse(api.url)
	b.click("Edit")
	b.await("more")
	saved := b.eval(`document.querySelector("textarea").value`)
	save := func(lines string) {
		b.eval(`document.querySelector("textarea").value = ` + "`" + saved + "\n" + lines + "`")
		b.click("Save connector")
	}

	save("column.redact=email\ncolumn.redact=phone")
	b.see("column.redact is set twice")
	save("column.redact=email # personal")
	b.see("holds a comment")

	api.expect("PATCH "+f.path("/config"), settings{"column.exclude": "notes"}, http.StatusOK)
	save("column.redact=email")
	b.see("The connector was not saved", "load it again")
	api.expect("PUT /lakesink/v1/connections/lake", settings{"databricks.catalog": "main", "staging.path": "newer"}, http.StatusNoContent)
	b.click("Save connection")
	b.see("The connection was not saved")
	api.expect("GET /lakesink/v1/connections/lake", nil, http.StatusOK, "newer")

	b.click("Overview", "Edit")
	b.await("more")
	saved = b.eval(`document.querySelector("textarea").value`)
	save("column.redact=email")
	api.await(f.path("/config"), `"column.redact":"email"`, `"column.exclude":"notes"`, `"overrides.`+topic+`.topics":"`+topic+`.*"`)
}

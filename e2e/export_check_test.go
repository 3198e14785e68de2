//go:build !real

package e2e

import "testing"

func TestCheckOfASourceConnector(t *testing.T) {
	o := ownOutlet(t, append(numbered(1), "CREATE TABLE $plain (id INT)")...)
	check := func(more settings) *process {
		more["name"] = o.name
		return o.start("check", "-c", o.config(nil, settings{"connectors": []settings{o.polling(more)}}))
	}
	o.mentions(check(settings{}).expectExit(0), "goes to "+o.lakeTopic("t"))
	bad := settings{"export.tables": o.expand("$plain,$missing"), "export.mode": "changes", "export.cursor": nil}
	o.mentions(check(bad).expectExit(1), "change data feed is off", "missing: there is no such table")
	o.equal(o.ws.Statements())
}

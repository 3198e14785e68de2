package test

import (
	"regexp"
	"strings"
	"testing"
)

// That each metric of the rules and the dashboard exists is tested on a whole pipeline, in testenv/stack.

func TestTheAlertsPassTheirUnitTests(t *testing.T) {
	run(t, nil, "promtool", "check", "rules", chart+"/monitoring/alerts.yml")
	run(t, nil, "promtool", "test", "rules", chart+"/monitoring/alerts_test.yml")
}

func TestEachAlertHasATestAndARunbook(t *testing.T) {
	tests := read(t, chart+"/monitoring/alerts_test.yml")
	for _, rule := range strings.Split(read(t, chart+"/monitoring/alerts.yml"), "- alert: ")[1:] {
		name, _, _ := strings.Cut(rule, "\n")
		if !strings.Contains(tests, "alertname: "+name+"\n") {
			t.Errorf("%s has no test", name)
		}
		link := regexp.MustCompile(`runbook: (\S+)#(\S+)`).FindStringSubmatch(rule)
		if link == nil || !strings.Contains(strings.ToLower(read(t, repository+"/"+link[1])), "\n## "+strings.ReplaceAll(link[2], "-", " ")+"\n") {
			t.Errorf("the runbook of %s is missing: %q", name, link)
		}
	}
}

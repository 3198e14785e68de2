package check

import (
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/policy"
)

// checkOverrides finds the topics that an override with a typo in its pattern fails to hide.
func checkOverrides(c *config.Connector, topics []*topic) {
	var names []string
	for _, t := range topics {
		names = append(names, t.name)
	}
	for _, t := range topics {
		columns := t.columns()
		if len(columns) == 0 {
			continue
		}
		if err := c.CheckMissed(t.settings, columns, names); err != nil {
			t.report.add(failed, "settings", "%v", err)
		}
	}
}

// matched reports whether some topic that a rule covers has its column.
func matched(rule policy.HidingRule, topics []*topic) bool {
	return slices.ContainsFunc(topics, func(t *topic) bool {
		return t.settings != nil && slices.Contains(t.settings.Hiding, rule) &&
			slices.ContainsFunc(t.columns(), func(name string) bool { return rule.Covers(&t.settings.Columns, name) })
	})
}

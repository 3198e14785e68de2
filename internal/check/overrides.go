package check

import "github.com/lakesink/lakesink/internal/config"

// checkOverrides finds the topics that an override with a slip in its pattern fails to hide.
func checkOverrides(c *config.Connector, topics []*topic) {
	var names []string
	for _, t := range topics {
		names = append(names, t.name)
	}
	for _, t := range topics {
		var columns []string
		for _, e := range t.events {
			if e.Shape == nil {
				continue
			}
			for _, column := range e.Shape.Columns {
				columns = append(columns, column.Name)
			}
		}
		if len(columns) == 0 {
			continue
		}
		if err := c.CheckMissed(t.settings, columns, names); err != nil {
			t.report.add(failed, "settings", "%v", err)
		}
	}
}

package catalog

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestPropertyJSONHasNoWordThatIsRedacted(t *testing.T) {
	names := []string{"user_id", "API_TOKEN", "secretoken", "\token", "access.key", "Password", "plain", "é"}
	text := PropertyJSON(names)
	var back []string
	if err := json.Unmarshal([]byte(text), &back); err != nil || !slices.Equal(back, names) || redacted.MatchString(text) {
		t.Errorf("%s reads as %q, %v", text, back, err)
	}
}

func TestRedactedNamesAreRestoredOrUnknown(t *testing.T) {
	table := &Table{Properties: WithEscapes(map[string]string{PropTopic: "shop.users", "mine": "my password"})}
	table.Properties[PropSource] = "db.users" // from before there were copies
	for key, value := range table.Properties {
		if redacted.MatchString(value) {
			table.Properties[key] = "*********(redacted)"
		}
	}
	Unescape(table)
	if table.Property(PropTopic) != "shop.users" || table.Property(PropSource) != "" || len(table.Properties) != 3 {
		t.Errorf("got %q", table.Properties)
	}
}

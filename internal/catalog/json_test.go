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

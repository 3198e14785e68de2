//go:build real

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestKafkaForgetsASecretThatLayInTheConfigTopicAsText(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeConfigTopic("compact", plainConnection("secret-older"), plainConnection("secret-old"))
	_, api := f.startWorker(f.clusterConfig(nil))
	f.eventually(func() error {
		all, _ := f.topicText(f.name + ".config")
		if strings.Contains(all, "secret-") {
			return fmt.Errorf("the topic holds:\n%s", all)
		}
		return mentions(all, `"sealed":`)
	})
	api.expect("GET /lakesink/v1/connections/lake", nil, http.StatusOK, `"databricks.token":"******"`)
}

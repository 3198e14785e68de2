package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestUpThenReplay(t *testing.T) {
	envFile := filepath.Join(t.TempDir(), "env")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	up := upCommand()
	up.SetArgs([]string{"--env-file", envFile, "--dir", t.TempDir()})
	ended := make(chan error, 1)
	go func() { ended <- up.ExecuteContext(ctx) }()

	var lines []byte
	for lines == nil {
		select {
		case err := <-ended:
			t.Fatalf("up ended before it was ready: %v", err)
		case <-time.After(20 * time.Millisecond):
			lines, _ = os.ReadFile(envFile)
		}
	}
	for line := range strings.FieldsSeq(string(lines)) {
		key, value, _ := strings.Cut(line, "=")
		t.Setenv(key, value)
	}
	replay := replayCommand()
	replay.SetArgs([]string{"pg-avro"})
	if err := replay.ExecuteContext(ctx); err != nil {
		t.Fatal(err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(os.Getenv("KAFKA_BOOTSTRAP_SERVERS")))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx)
	var records int64
	ends.Each(func(o kadm.ListedOffset) { records += o.Offset })
	if err != nil || records != 2325 {
		t.Errorf("Kafka holds %d records (%v), want 2325", records, err)
	}

	stop()
	if err := <-ended; err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(envFile); err == nil {
		t.Error("the env file outlived the environment")
	}
}

package kafka

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kprom"
)

// measured holds, by connector name, the *prometheus.Registry of the latest client that has WithMetrics.
var measured sync.Map

// WithMetrics has Gather report a client's connections and fetches, by connector and broker, until it is closed.
func WithMetrics(connector string) kgo.Opt {
	registry := prometheus.NewRegistry()
	metrics := kprom.NewMetrics("lakesink", kprom.Subsystem("kafka"), kprom.Registry(registry),
		kprom.WithStaticLabel(prometheus.Labels{"connector": connector}),
		kprom.FetchAndProduceDetail(kprom.ByNode, kprom.CompressedBytes, kprom.UncompressedBytes, kprom.Records, kprom.ConsistentNaming),
		kprom.Histograms(kprom.RequestDurationE2E, kprom.RequestThrottled))
	return kgo.WithHooks(metrics, registration{connector, registry})
}

type registration struct {
	connector string
	registry  *prometheus.Registry
}

func (r registration) OnNewClient(*kgo.Client)    { measured.Store(r.connector, r.registry) }
func (r registration) OnClientClosed(*kgo.Client) { measured.CompareAndDelete(r.connector, r.registry) }

// Gather is a prometheus.GathererFunc. It leaves out kprom's buffer gauges, some of which are named like counters.
func Gather() ([]*dto.MetricFamily, error) {
	var registries prometheus.Gatherers
	for _, registry := range measured.Range {
		registries = append(registries, registry.(*prometheus.Registry))
	}
	families, err := registries.Gather()
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return strings.Contains(f.GetName(), "_buffered_") }), err
}

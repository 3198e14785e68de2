package test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	monitoring "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

const chart = "../helm"

// release is what the chart renders as the release cdc in the namespace data.
type release struct {
	deployment        apps.Deployment
	config, dashboard core.ConfigMap
	storageKey        core.Secret
	service           core.Service
	account           core.ServiceAccount
	budget            policy.PodDisruptionBudget
	ingress           networking.Ingress
	monitor           monitoring.ServiceMonitor
	rules             monitoring.PrometheusRule
}

// render lints the chart, and decodes its output as the API server would: an unknown, repeated or miscased field fails.
func render(t *testing.T, values string) *release {
	t.Helper()
	run(t, nil, "helm", "lint", "--strict", chart, "-f", values)
	r := &release{}
	into := map[string]any{
		"apps/v1 Deployment cdc-lakesink":                      &r.deployment,
		"v1 ConfigMap cdc-lakesink":                            &r.config,
		"v1 ConfigMap cdc-lakesink-dashboard":                  &r.dashboard,
		"v1 Secret cdc-lakesink-storage-key":                   &r.storageKey,
		"v1 Service cdc-lakesink":                              &r.service,
		"v1 ServiceAccount cdc-lakesink":                       &r.account,
		"policy/v1 PodDisruptionBudget cdc-lakesink":           &r.budget,
		"networking.k8s.io/v1 Ingress cdc-lakesink":            &r.ingress,
		"monitoring.coreos.com/v1 ServiceMonitor cdc-lakesink": &r.monitor,
		"monitoring.coreos.com/v1 PrometheusRule cdc-lakesink": &r.rules,
	}
	for document := range strings.SplitSeq(run(t, nil, "helm", "template", "cdc", chart, "-n", "data", "-f", values), "\n---\n") {
		text, err := yaml.YAMLToJSONStrict([]byte(document))
		must(t, err)
		var head meta.PartialObjectMetadata
		must(t, json.Unmarshal(text, &head))
		object := head.APIVersion + " " + head.Kind + " " + head.Name
		if faults, err := strict.UnmarshalStrict(text, into[object]); err != nil || len(faults) > 0 || head.Namespace != "data" {
			t.Fatalf("%s in %q: %v %v", object, head.Namespace, err, faults)
		}
		delete(into, object)
	}
	return r
}

func (r *release) pod() core.PodSpec         { return r.deployment.Spec.Template.Spec }
func (r *release) container() core.Container { return r.pod().Containers[0] }

func TestTheObjectsFitTogether(t *testing.T) {
	r := render(t, "testdata/full.yaml")
	pod, c := r.pod(), r.container()
	selects := func(selector, of map[string]string) bool {
		return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(of))
	}
	pods, port := r.deployment.Spec.Template.Labels, r.service.Spec.Ports[0]
	backend := r.ingress.Spec.Rules[0].HTTP.Paths[0].Backend.Service
	for claim, holds := range map[string]bool{
		"the Deployment selects its pods":        selects(r.deployment.Spec.Selector.MatchLabels, pods),
		"the Service selects them":               selects(r.service.Spec.Selector, pods) && port.TargetPort.StrVal == c.Ports[0].Name,
		"the budget selects them":                selects(r.budget.Spec.Selector.MatchLabels, pods),
		"the monitor selects the Service":        selects(r.monitor.Spec.Selector.MatchLabels, r.service.Labels) && r.monitor.Spec.Endpoints[0].Port == port.Name,
		"the Ingress leads to the Service":       backend.Name == r.service.Name && backend.Port.Name == port.Name,
		"the pod has the service account":        pod.ServiceAccountName == r.account.Name,
		"the pod is not root, and writes little": *pod.SecurityContext.RunAsNonRoot && *c.SecurityContext.ReadOnlyRootFilesystem,
		"the grace outlasts a drain":             *pod.TerminationGracePeriodSeconds > 45,
		"memory follows bufferMiB":               c.Resources.Limits.Memory().String() == "2176Mi" && c.Resources.Requests.Memory().String() == "2176Mi",
		"resources are laid over that":           c.Resources.Limits.Cpu().String() == "4",
		"the key is kept, and never replaced":    *r.storageKey.Immutable && r.storageKey.Annotations["helm.sh/resource-policy"] == "keep",
		"the dashboard is whole":                 r.dashboard.Data["lakesink.json"] == read(t, chart+"/monitoring/dashboard.json"),
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}

	rules, err := yaml.Marshal(r.rules.Spec)
	must(t, err)
	run(t, nil, "promtool", "check", "rules", write(t, filepath.Join(t.TempDir(), "rules.yml"), string(rules)))
	for _, rule := range r.rules.Spec.Groups[0].Rules {
		if expr := rule.Expr.String(); strings.Count(expr, `{job="cdc-lakesink", namespace="data"}`) != strings.Count(expr, "lakesink_") {
			t.Errorf("%s reads the metrics of other releases: %s", rule.Alert, expr)
		}
	}
}

func TestValuesThatCannotWorkAreRefused(t *testing.T) {
	for values, message := range map[string]string{
		`replicas: 3`:                                          "replicas",
		`terminationGracePeriodSeconds: 30`:                    "terminationGracePeriodSeconds",
		`api: {authDisabled: false}`:                           "set either api.existingSecret",
		`api: {existingSecret: api}`:                           "set either api.existingSecret",
		`api: {editable: false}`:                               "there are no connectors",
		`ingress: {enabled: true}`:                             "ingress.host is required",
		`config: {bootstrap: null}`:                            "bootstrap.servers is required",
		`config: {buffer: {bytes: 1GiB}}`:                      "see the value bufferMiB",
		`config: {databricks.token: dapi123}`:                  "databricks.token would be kept in a ConfigMap",
		`config: {config.storage.key: 0123456789abcdefghij}`:   "config.storage.key would be kept in a ConfigMap",
		`config: {sources: {shop: "postgres://u:p@db/shop"}}`:  "sources.shop would be kept in a ConfigMap",
		`config: {databricks.warehouse.id: 9876543210987653}`:  "databricks.warehouse.id': got number",
		`connectors: [{topics: a}]`:                            "missing property 'name'",
		`connectors: [{name: a, sasl: {password: secret}}]`:    "sasl.password would be kept in a ConfigMap",
		`connectors: [{name: a, snapshot: {replace: off}}]`:    "snapshot/replace': got boolean",
		`connectors: [{name: a, column.exclude: [notes, no]}]`: "column.exclude/1': got boolean",
	} {
		file := write(t, filepath.Join(t.TempDir(), "values.yaml"), values)
		output, err := command(t, nil, "helm", "template", chart, "-f", "testdata/minimal.yaml", "-f", file).CombinedOutput()
		if err == nil || !strings.Contains(string(output), message) {
			t.Errorf("%s: want an error with %q, got %v: %.300s", values, message, err, output)
		}
	}
}

func TestAKeyOfTheUsersOwnTakesThePlaceOfTheCharts(t *testing.T) {
	const reference = "${dir:/etc/lakesink/secrets/mine:key}"
	r := render(t, write(t, filepath.Join(t.TempDir(), "values.yaml"),
		`{api: {authDisabled: true}, secrets: [mine], config: {bootstrap.servers: "k:1", config.storage.key: "`+reference+`"}}`))
	if config := r.config.Data["lakesink.yaml"]; !strings.Contains(config, "config.storage.key: "+reference) || r.storageKey.Name != "" {
		t.Errorf("the chart makes the Secret %q, and the config is:\n%s", r.storageKey.Name, config)
	}
}

func TestTheValuesOfTheDocsRender(t *testing.T) {
	_, values, _ := strings.Cut(read(t, repository+"/docs/deployment.md"), "# values.yaml\n")
	values, _, _ = strings.Cut(values, "```")
	r := render(t, write(t, filepath.Join(t.TempDir(), "values.yaml"), values))
	if config := r.config.Data["lakesink.yaml"]; !strings.Contains(config, `databricks.warehouse.id: 1234567890abcdef`) {
		t.Errorf("the config is:\n%s", config)
	}
}

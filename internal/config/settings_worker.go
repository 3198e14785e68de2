package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
)

// API is how a worker serves HTTP.
type API struct {
	Listeners  []string
	Advertised string   // the host in the worker's id
	HostNames  []string // patterns of the names that requests may be sent to, beside the worker's own

	Username        string
	Password, Token Secret
	Open            bool // any address may do without credentials
	PublicMetrics   bool
	MaxBodyBytes    int64
	Certificate     *tls.Certificate

	AllowWrites bool              // of the console's queries and repairs
	Sources     map[string]Secret // the URLs of the databases that can be compared, by name
}

// HasCredentials reports whether requests must sign in.
func (a API) HasCredentials() bool { return a.Password != "" || a.Token != "" }

// Cluster is the topics through which workers share connectors and status. Either may be empty.
type Cluster struct {
	ConfigTopic, StatusTopic string
	Replicas                 int16
}

func (c Cluster) topics() []string { return []string{c.ConfigTopic, c.StatusTopic} }

// workerDraft builds the settings of the whole process.
type workerDraft struct {
	*parser
	file      File
	serverTLS tlsDraft
}

func (d *workerDraft) sections() []section {
	return []section{d.processSettings(), d.clusterSettings(), d.apiSettings()}
}

func (d *workerDraft) processSettings() section {
	f := &d.file
	return section{"Process", workerScope,
		"These, and those of the next two sections, are set at the top level of the file only.", []setting{
			{"buffer.bytes", size(&f.BufferBytes), "256MiB",
				"Memory for records that have been read and not yet written, shared by all connectors."},
			{"spool.dir", text(&f.SpoolDir), "",
				"Where files are built before they are staged. The default is the system's temporary directory."},
			{"log.level", parsed("`debug`, `info`, `warn`, `error`", &f.LogLevel, parseLevel), "info", "The least severe messages to log."},
			{"log.format", choice(&f.LogFormat, "text", "json"), "text", "How log lines are written."},
		}}
}

func (d *workerDraft) clusterSettings() section {
	c, a := &d.file.Cluster, &d.file.allowed
	return section{"Cluster", workerScope, "See [Deployment](deployment.md#workers).", []setting{
		{"config.storage.topic", checked("text", &c.ConfigTopic, checkTopicName), "",
			"A compacted topic in which the workers keep the connectors that are sent to the API, and what is paused. " +
				"It is created when missing."},
		{"config.storage.key", masked(each("", d.addStorageKey)), "",
			"Encrypts the secrets that are sent to the API before they go in that topic. " +
				"Without it, the API takes them only as references. " +
				"A key is 32 or more random characters. Commas separate several, of which the first encrypts and any decrypts: " +
				"see [Rotating the key](deployment.md#rotating-the-key)."},
		{"status.storage.topic", checked("text", &c.StatusTopic, checkTopicName), "",
			"A topic through which workers share their status and pass on requests. " +
				"With a config topic, the default is its name and `-status`."},
		{"config.storage.replication.factor", parsed("number", &c.Replicas, parseReplicas), "-1",
			"Replicas of both topics, if they have to be created. -1 is the broker's default."},
		{"config.providers.env.param.allowlist.pattern", patterns(&a.variables), "",
			"The variables that a connector sent to the API may refer to. The default is none."},
		{"config.providers.file.param.allowed.paths", each("list of paths", a.addPath), "",
			"The files and folders that such a connector may refer to or name. The default is none."},
		{"config.providers.dir.param.allowed.paths", each("list of paths", a.addPath), "", "Adds to the same list."},
	}}
}

func (d *workerDraft) apiSettings() section {
	a := &d.file.API
	identity := slices.DeleteFunc(d.serverTLS.settings(), func(s setting) bool { return !strings.HasPrefix(s.name, "ssl.key") })
	reword := strings.NewReplacer("client's", "server's", ", for mutual TLS", "", "As for the truststore", "As for Kafka's truststore")
	for i := range identity {
		identity[i].doc = reword.Replace(identity[i].doc)
	}
	return section{"API", workerScope, "See [Security](deployment.md#security).", slices.Concat([]setting{
		{"listeners", each("list of URLs", a.addListener), "",
			"Where the API, the console and the metrics are served. The default is `http://127.0.0.1:8083`, if that port is free."},
		{"rest.advertised.host.name", text(&a.Advertised), "", "The host in the worker's id. The default is the machine's name."},
		{"rest.host.names", each("list", a.addHostName), "",
			"Names by which the API is reached, beside IP addresses, `localhost` and the worker's own. A `*` stands for any text."},
		{"rest.auth.username", text(&a.Username), "admin", "The user of HTTP Basic authentication."},
		{"rest.auth.password", secretText(&a.Password), "", "That user's password."},
		{"rest.auth.token", secretText(&a.Token), "", "A bearer token. A browser can give it as the password."},
		{"rest.auth.disabled", boolean(&a.Open), "false", "Allows a listener that is not loopback to do without credentials."},
		{"rest.metrics.public", boolean(&a.PublicMetrics), "false", "Serves `/metrics` without credentials."},
		{"rest.max.body.bytes", size(&a.MaxBodyBytes), "512KiB", "The largest request body."},
		{"rest.allow.writes", boolean(&a.AllowWrites), "false",
			"Lets the console and the API run statements that write, create tables and repair, " +
				"and lets a connector from the API set `sql.*`, `table.properties.*`, `table.features.allow`, `heal.source` and " +
				"`heal.signal.topic`."},
		{"sources.<name>", syntax{name: "secret", secret: true}, "",
			"The URL of a database that the console and scheduled diffs can compare tables with, as `lakesink diff --source` takes it."},
	}, prefixed("listeners.https.", identity))}
}

func (d *workerDraft) addStorageKey(key string) error {
	if len(key) < 32 || strings.ContainsFunc(key, unicode.IsSpace) {
		return errors.New("expected keys of 32 or more characters without spaces, with commas between them: " +
			"make one with openssl rand -hex 32")
	}
	d.file.StorageKeys = append(d.file.StorageKeys, Secret(key))
	return nil
}

func (a *API) addListener(s string) error {
	if err := checkURL(s); err != nil {
		return err
	}
	if u, _ := url.Parse(s); u.Port() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return errors.New("expected a scheme, a host and a port and nothing else, as in http://127.0.0.1:8083")
	}
	a.Listeners = append(a.Listeners, s)
	return nil
}

func (a *API) addHostName(s string) error {
	if _, err := path.Match(s, ""); err != nil || strings.ContainsAny(s, ":/") {
		return fmt.Errorf("%q is not a host name, which has no scheme and no port", s)
	}
	a.HostNames = append(a.HostNames, strings.ToLower(s))
	return nil
}

func (d *workerDraft) finishAPI() {
	a := &d.file.API
	a.Sources = map[string]Secret{}
	for name, e := range d.under("sources.") {
		a.Sources[name] = Secret(e.value.text)
	}
	d.serverTLS.checkHost = true
	if certificates := d.serverTLS.build(d.parser, "listeners.https.").Certificates; len(certificates) > 0 {
		a.Certificate = &certificates[0]
	}
	for _, address := range a.Listeners {
		u, _ := url.Parse(address)
		if !IsLoopback(u.Hostname()) && !a.HasCredentials() && !a.Open && !d.anyFailed("rest.auth.") {
			d.problem(d.entries["listeners"], "%s can be reached from other machines: "+
				"set rest.auth.password or rest.auth.token, or else rest.auth.disabled=true", address)
		}
		if u.Scheme == "https" && a.Certificate == nil && !d.anyFailed("listeners.https.") {
			d.problem(d.entries["listeners"],
				"%s needs a certificate: set listeners.https.ssl.keystore.location, or .certificate.chain and .key", address)
		}
	}
}

// IsLoopback reports whether a host can be reached from this machine alone.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func (d *workerDraft) finishCluster(defaults layer) {
	c := &d.file.Cluster
	if c.ConfigTopic != "" {
		c.StatusTopic = cmp.Or(c.StatusTopic, c.ConfigTopic+"-status")
	}
	if c.StatusTopic == "" {
		return
	}
	if c.StatusTopic == c.ConfigTopic {
		d.problem(d.entries["status.storage.topic"], "is the config topic: name another")
	}
	d.file.own = readKafka(d.parser, "worker", d.at("config.storage.topic", d.entries["status.storage.topic"]))
	own := layer{settings: maps.Clone(defaults.settings)}
	maps.DeleteFunc(own.settings, func(key string, _ entry) bool { s, _ := lookUp(key); return s.scope != kafkaScope })
	d.file.own.fingerprint = own.fingerprint(d.inputs)
}

func parseLevel(s string) (level slog.Level, err error) {
	s, err = pick(s, "debug", "info", "warn", "error")
	if err == nil {
		err = level.UnmarshalText([]byte(s))
	}
	return level, err
}

func parseReplicas(s string) (int16, error) {
	n, err := parseWhole(s, -1, math.MaxInt16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is neither a number of replicas nor -1", s)
	}
	return int16(n), nil
}

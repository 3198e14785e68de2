// Package dataworks reads the synchronization jobs of Alibaba DataWorks as exports.
package dataworks

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/lakesink/lakesink/internal/bom"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/export"
)

// Job is a synchronization job of Alibaba DataWorks that reads Databricks.
type Job struct {
	Profile                string
	Catalog, Schema, Table string
	Spec                   export.Spec // without its table
	Queries                int

	Writer    string // its stepType
	Discard   bool   // a stream writer that does not print
	Delimiter string
	Warnings  []string
}

// scalar is a value that DataWorks saves with quotes or without.
type scalar string

func (s *scalar) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	token, err := d.ReadToken()
	switch kind := token.Kind(); {
	case err != nil || kind == 'n':
	case kind == '[' || kind == '{':
		err = errors.New("expected one value")
	default:
		*s = scalar(token.String())
	}
	return err
}

func (s scalar) trimmed() string { return strings.TrimSpace(string(s)) }

type jobFile struct {
	Steps []struct {
		StepType  scalar                    `json:"stepType"`
		Category  scalar                    `json:"category"`
		Parameter map[string]jsontext.Value `json:"parameter"`
	} `json:"steps"`
	Setting struct {
		Speed struct {
			Concurrent scalar `json:"concurrent"`
		} `json:"speed"`
		ErrorLimit struct {
			Record scalar `json:"record"`
		} `json:"errorLimit"`
	} `json:"setting"`
}

// Load reads a job as the script editor saves it, comments and all. The parameters fill in its ${variables}.
func Load(path string, parameters []databricks.Parameter) (*Job, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the job: %w", err)
	}
	job, err := parseJob(text, parameters)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return job, nil
}

func parseJob(text []byte, parameters []databricks.Parameter) (*Job, error) {
	text, err := hujson.Standardize(append(bom.Decode(text), '\n'))
	var file jobFile
	if err == nil {
		err = json.Unmarshal(text, &file, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		return nil, fmt.Errorf("it is not a job in JSON, saved as UTF-8: %w", err)
	}

	job, readers := &Job{Spec: export.Spec{Mode: export.Full}}, 0
	for _, step := range file.Steps {
		kind, category := strings.ToLower(step.StepType.trimmed()), strings.ToLower(step.Category.trimmed())
		p := &stepParameters{values: step.Parameter, variables: parameters}
		switch {
		case category == "reader" && kind != "databricks":
			return nil, fmt.Errorf("its reader is %q, and only databricks can be read", kind)
		case category == "reader", category == "" && kind == "databricks" && readers == 0:
			readers++
			job.readReader(p)
		case category != "writer" && category != "":
			return nil, fmt.Errorf("its %s step %q cannot be run: only a reader and a writer can", category, kind)
		case job.Writer != "":
			return nil, errors.New("it has more than one writer")
		default:
			job.Writer = kind
			if kind == "stream" {
				job.Discard = strings.EqualFold(strings.TrimSpace(p.text("print")), "false")
				job.Delimiter = strings.ReplaceAll(p.text("fieldDelimiter"), `\t`, "\t")
			}
		}
		if p.err != nil {
			return nil, p.err
		}
	}
	if readers != 1 {
		return nil, fmt.Errorf("it has %d steps with the stepType databricks and the category reader, and needs one", readers)
	}
	if strings.ContainsAny(job.Delimiter, "\"\r\n") {
		return nil, errors.New("fieldDelimiter cannot hold a quote or a line break")
	}
	job.Queries, err = wholeSetting("setting.speed.concurrent", file.Setting.Speed.Concurrent, 1)
	if err != nil {
		return nil, err
	}
	// No row is ever dropped, which meets any limit.
	_, err = wholeSetting("setting.errorLimit.record", file.Setting.ErrorLimit.Record, 0)
	return job, err
}

func wholeSetting(name string, value scalar, least int) (int, error) {
	n, err := strconv.ParseFloat(value.trimmed(), 64)
	if value.trimmed() != "" && (err != nil || n < float64(least) || n > 1e15 || n != float64(int64(n))) {
		return 0, fmt.Errorf("%s is %q, not a whole number from %d up", name, value, least)
	}
	return int(n), nil
}

func (job *Job) readReader(p *stepParameters) {
	name := func(key string) string { return strings.TrimSpace(p.text(key)) }
	job.Profile, job.Catalog, job.Schema, job.Table = name("datasource"), name("catalog"), name("schema"), name("table")
	job.Spec.Where, job.Spec.Query = name("where"), name("querySql")
	job.Spec.SplitKey = cmp.Or(name("splitPk"), "none") // as in DataWorks, where no key means one query
	job.Spec.Columns = p.list("column")
	switch mode := name("readMode"); {
	case p.err != nil:
	case mode != "" && !strings.EqualFold(mode, "jdbc"):
		p.err = fmt.Errorf("its readMode is %q, and the only one is jdbc", mode)
	case job.Spec.Query != "": // which DataWorks lets win
		job.Spec.Columns, job.Spec.Where, job.Spec.SplitKey = nil, "", ""
	case job.Table == "":
		p.err = errors.New("its reader has no table")
	case len(job.Spec.Columns) == 0:
		p.err = errors.New(`its reader has no column: list some, or write ["*"] for all`)
	}
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if !slices.Contains([]string{"envType", "encoding", "fetchSize", "tableComment", "useSpecialSecret"}, key) {
			job.Warnings = append(job.Warnings, fmt.Sprintf("the reader's parameter %q is ignored", key))
		}
	}
}

// stepParameters gives each of its values once, and keeps the first error.
type stepParameters struct {
	values    map[string]jsontext.Value
	variables []databricks.Parameter
	err       error
}

var jobVariable = regexp.MustCompile(`\$\{([^}]*)\}`)

// list also takes a single value.
func (p *stepParameters) list(key string) (texts []string) {
	var items []scalar
	for written, value := range p.values {
		if !strings.EqualFold(strings.TrimSpace(written), key) {
			continue
		}
		delete(p.values, written)
		if value.Kind() != '[' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		if err := json.Unmarshal(value, &items); err != nil {
			p.err = cmp.Or(p.err, fmt.Errorf("its %s is not text, or a list of texts", key))
		}
	}
	for _, item := range items {
		if item == "" && len(items) > 1 {
			p.err = cmp.Or(p.err, fmt.Errorf(`its %s has an empty item; a column of NULL is written "null", in quotes`, key))
		} else if item != "" {
			texts = append(texts, jobVariable.ReplaceAllStringFunc(string(item), p.variable))
		}
	}
	return texts
}

func (p *stepParameters) text(key string) string {
	texts := p.list(key)
	if len(texts) > 1 {
		p.err = cmp.Or(p.err, fmt.Errorf("its %s has %d values, and takes one", key, len(texts)))
	}
	return strings.Join(texts, "")
}

// variable is replaced as text, as DataWorks' scheduler does it.
func (p *stepParameters) variable(reference string) string {
	name := reference[2 : len(reference)-1]
	i := slices.IndexFunc(p.variables, func(v databricks.Parameter) bool { return v.Name == name && v.Value != nil })
	if i < 0 {
		p.err = cmp.Or(p.err, fmt.Errorf("it uses the scheduling variable %s: add --param %s=VALUE", reference, name))
		return reference
	}
	return *p.variables[i].Value
}

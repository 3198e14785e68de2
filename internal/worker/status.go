package worker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/processor"
)

// Status is the whole cluster. What other workers have is up to two seconds old.
type Status struct {
	Worker     string            `json:"worker"` // the one that answered
	Workers    []Peer            `json:"workers"`
	Connectors []ConnectorStatus `json:"connectors"`
}

// Peer is a worker that is alive.
type Peer struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Errors  []string  `json:"errors,omitempty"` // why it does not follow its file or the config topic
}

// ConnectorStatus is a connector on all workers.
type ConnectorStatus struct {
	Name     string        `json:"name"`
	Type     string        `json:"type"`
	State    State         `json:"state"`
	InFile   bool          `json:"in_file"` // so it cannot be changed through the API
	Error    string        `json:"error,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	Tasks    []Task        `json:"tasks"`
	Topics   []TopicStatus `json:"topics"`
}

// Task is a connector on one worker. It has failed if it cannot start, or if one of its topics has stopped.
type Task struct {
	ID     int    `json:"id"`
	State  State  `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
}

// TopicStatus is a topic, as its owner sees it.
type TopicStatus struct {
	processor.TopicStatus
	Worker string `json:"worker,omitempty"`
	Diff   Diff   `json:"diff,omitzero"`
}

// report is what a worker says of itself.
type report struct {
	Started time.Time    `json:"started"`
	Errors  []string     `json:"errors,omitempty"`
	Tasks   []TaskReport `json:"tasks"`

	heard time.Time
}

// TaskReport is a connector as one worker sees it.
type TaskReport struct {
	processor.Status
	State State           `json:"state"`
	Diffs map[string]Diff `json:"diffs,omitempty"` // by topic
}

var processStart = time.Now().UTC().Truncate(time.Millisecond)

func (w *Worker) report() report {
	return report{Started: processStart, Errors: w.Errors(), Tasks: w.Tasks(), heard: time.Now()}
}

// Errors says why the worker does not follow its file or the config topic, if it does not.
func (w *Worker) Errors() (texts []string) {
	if err := w.store.fault(); err != nil {
		texts = append(texts, err.Error())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fileFault != "" {
		texts = append(texts, w.fileFault)
	}
	return texts
}

// Tasks returns the connectors on this worker, but for those that are stopped. It sends no request.
func (w *Worker) Tasks() []TaskReport {
	var tasks []TaskReport
	for _, c := range w.snapshot() {
		t := TaskReport{Status: processor.Status{Name: c.name}, State: Unassigned, Diffs: w.diffs.of(c.name)}
		running, err := c.task.state()
		switch {
		case c.state == Stopped:
			continue
		case running != nil:
			if t.Status, t.State = running.Status(), c.state; c.fault != nil {
				t.Error = "its last valid config stays in use: " + c.fault.Error()
			}
		case c.fault != nil || err != nil:
			t.State, t.Error = Failed, cmp.Or(c.fault, err).Error()
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// Status returns the state of all workers and connectors. It sends no request.
func (w *Worker) Status() Status {
	reports := w.reports()
	s := Status{Worker: w.id, Connectors: []ConnectorStatus{}}
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		s.Workers = append(s.Workers, Peer{id, reports[id].Started, reports[id].Errors})
	}
	for _, c := range w.snapshot() {
		s.Connectors = append(s.Connectors, c.status(reports))
	}
	return s
}

func (w *Worker) reports() map[string]report {
	reports := w.peers.others()
	reports[w.id] = w.report()
	return reports
}

// ConnectorStatus is Status for one connector.
func (w *Worker) ConnectorStatus(name string) (ConnectorStatus, error) {
	c, err := w.lookUp(name)
	if err != nil {
		return ConnectorStatus{}, err
	}
	return c.status(w.reports()), nil
}

// TopicStatus is Status for one topic.
func (w *Worker) TopicStatus(name, topic string) (TopicStatus, error) {
	s, err := w.ConnectorStatus(name)
	if err != nil {
		return TopicStatus{}, err
	}
	if i := slices.IndexFunc(s.Topics, func(t TopicStatus) bool { return t.Topic == topic }); i >= 0 {
		return s.Topics[i], nil
	}
	if s.State != Running && s.State != Paused {
		return TopicStatus{}, refuse(Conflict, "connector %s is %s, so no worker has its topics", name, strings.ToLower(string(s.State)))
	}
	return TopicStatus{}, refuse(NotFound, "connector %s has no topic %s", name, topic)
}

// Settings returns a connector's own settings, with secrets masked.
func (w *Worker) Settings(name string) (map[string]string, error) {
	c, err := w.lookUp(name)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{"connector.class": c.plugin().Class}
	maps.Copy(settings, c.settings)
	return settings, nil
}

func (c connector) plugin() config.Plugin {
	if c.config != nil {
		return c.config.Plugin
	}
	plugin, _ := config.FindPlugin(c.settings["connector.class"])
	return cmp.Or(plugin, config.Sink)
}

func (c connector) status(reports map[string]report) ConnectorStatus {
	s := ConnectorStatus{Name: c.name, Type: c.plugin().Type, State: c.state, InFile: c.inFile, Warnings: c.warnings, Tasks: []Task{}, Topics: []TopicStatus{}}
	if c.state == Stopped {
		return s
	}
	topics, tasks := map[string]TopicStatus{}, map[State]int{}
	var faults []string
	for _, id := range slices.Sorted(maps.Keys(reports)) {
		i := slices.IndexFunc(reports[id].Tasks, func(t TaskReport) bool { return t.Name == c.name })
		if i < 0 {
			continue
		}
		t := reports[id].Tasks[i]
		s.Tasks = append(s.Tasks, t.task(len(s.Tasks), id))
		if tasks[t.State]++; t.Error != "" && !slices.Contains(faults, t.Error) {
			faults = append(faults, t.Error)
		}
		for _, topic := range t.Topics {
			// A worker that has died still seems to own its topics for a while, so the later report counts.
			known, listed := topics[topic.Topic]
			if topic.State != processor.Unassigned && (known.Worker == "" || reports[id].heard.After(reports[known.Worker].heard)) {
				topics[topic.Topic] = TopicStatus{topic, id, t.Diffs[topic.Topic]}
			} else if !listed {
				topics[topic.Topic] = TopicStatus{TopicStatus: topic}
			}
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		s.Topics = append(s.Topics, topics[topic])
	}
	switch s.Error = strings.Join(faults, "; "); {
	case tasks[Running]+tasks[Paused] > 0:
	case tasks[Failed] > 0:
		s.State = Failed
	default:
		s.State = Unassigned
	}
	return s
}

func (t TaskReport) task(id int, worker string) Task {
	task := Task{ID: id, State: t.State, Worker: worker}
	if t.State == Failed {
		task.Trace = t.Error
	}
	for _, topic := range t.Topics {
		if topic.State == processor.Stopped {
			task.State, task.Trace = Failed, strings.TrimPrefix(fmt.Sprintf("%s\ntopic %s has stopped: %s", task.Trace, topic.Topic, topic.Error), "\n")
		}
	}
	return task
}

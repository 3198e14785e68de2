package server

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/worker"
)

// pluginsAPI serves Kafka Connect's /connector-plugins.
type pluginsAPI struct {
	connectors *worker.Connectors
	version    string
}

// keyDefinition is a setting as Connect describes one. Its clients take only Connect's words for type, importance and width.
type keyDefinition struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Required      bool     `json:"required"`
	Default       *string  `json:"default_value"`
	Importance    string   `json:"importance"`
	Documentation string   `json:"documentation"`
	Group         string   `json:"group"`
	Order         int      `json:"order"`
	OrderInGroup  int      `json:"order_in_group"` // the same, as later versions of Connect name it
	Width         string   `json:"width"`
	DisplayName   string   `json:"display_name"`
	Dependents    []string `json:"dependents"`
}

type keyValue struct {
	Name        string   `json:"name"`
	Value       *string  `json:"value"`
	Recommended []string `json:"recommended_values"`
	Errors      []string `json:"errors"`
	Visible     bool     `json:"visible"`
}

// important is what a first connector sets.
var important = []string{"name", "topics", "topics.regex", "databricks.host", "databricks.warehouse.id", "databricks.catalog", "table.mode"}

func define(k config.Key, order int) keyDefinition {
	d := keyDefinition{
		Name: k.Name, Type: k.Type, Required: k.Name == "name", Default: orNull(k.Default), Importance: "LOW",
		Documentation: k.Doc, Group: k.Group, Order: order, OrderInGroup: order, Width: "NONE", DisplayName: k.Name, Dependents: []string{},
	}
	if slices.Contains(important, k.Name) {
		d.Importance = "HIGH"
	}
	return d
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (a pluginsAPI) list(http.ResponseWriter, *http.Request) (any, error) {
	var plugins []map[string]string
	for _, p := range config.Plugins {
		plugins = append(plugins, map[string]string{"class": p.Class, "type": p.Type, "version": a.version})
	}
	return plugins, nil
}

func pluginKeys(_ http.ResponseWriter, r *http.Request) (any, error) {
	plugin, ok := config.FindPlugin(r.PathValue("plugin"))
	if !ok {
		return nil, fail(http.StatusNotFound, "%v", config.UnknownPlugin(r.PathValue("plugin")))
	}
	var keys []keyDefinition
	for i, k := range plugin.Keys() {
		keys = append(keys, define(k, i))
	}
	return keys, nil
}

func (a pluginsAPI) validate(_ http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	plugin, ok := config.FindPlugin(r.PathValue("plugin"))
	if !ok {
		return nil, fail(http.StatusBadRequest, "%v", config.UnknownPlugin(r.PathValue("plugin")))
	}
	if named, _ := config.FindPlugin(cmp.Or(sent["connector.class"], plugin.Class)); named != plugin {
		return nil, fail(http.StatusBadRequest, "Included connector type %s does not match request type %s",
			sent["connector.class"], r.PathValue("plugin"))
	}
	sent["connector.class"] = plugin.Class

	problems, count := map[string][]string{}, 0
	_, _, err := a.connectors.Validate(sent)
	if invalid, ok := errors.AsType[*config.Error](err); ok {
		for _, p := range invalid.Problems {
			key := cmp.Or(p.Key, "connector.class") // where Connect puts the problems that have no key
			problems[key], count = append(problems[key], p.Message), count+1
		}
	} else if err != nil {
		return nil, err
	}

	keys := plugin.Keys()
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		if !slices.ContainsFunc(keys, func(k config.Key) bool { return k.Name == name }) {
			keys = append(keys, config.Key{Name: name, Type: "STRING", Group: "Other"})
		}
	}
	var groups []string
	var configs []any
	shown := config.Masked(sent)
	for i, k := range keys {
		groups = append(groups, k.Group)
		value := keyValue{k.Name, orNull(cmp.Or(shown[k.Name], k.Default)), orEmpty(k.Choices), orEmpty(problems[k.Name]), true}
		configs = append(configs, map[string]any{"definition": define(k, i), "value": value})
	}
	return map[string]any{"name": plugin.Class, "error_count": count, "groups": slices.Compact(groups), "configs": configs}, nil
}

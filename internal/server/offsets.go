package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/lakesink/lakesink/internal/config"
	source "github.com/lakesink/lakesink/internal/export/connector"
	"github.com/lakesink/lakesink/internal/worker"
	"github.com/lakesink/lakesink/processor"
)

// offsetsAPI serves a connector's committed offsets.
type offsetsAPI struct {
	connectors *worker.Connectors
	control    *worker.Control
}

// partitionOffset is Connect's form of a sink's offset. In a request, its numbers may be text.
type partitionOffset struct {
	Partition struct {
		Topic     string      `json:"kafka_topic"`
		Partition json.Number `json:"kafka_partition"`
	} `json:"partition"`
	Offset *kafkaOffset `json:"offset"`
}

type kafkaOffset struct {
	Offset json.Number `json:"kafka_offset"`
}

type offsetList struct {
	Offsets []partitionOffset `json:"offsets"`
}

// tableOffset is a source's offset.
type tableOffset struct {
	Partition struct {
		Table string `json:"table"`
	} `json:"partition"`
	Offset *source.Offset `json:"offset"`
}

type tableOffsetList struct {
	Offsets []tableOffset `json:"offsets"`
}

var (
	offsetsAltered = map[string]string{"message": "The offsets for this connector have been altered successfully"}
	offsetsReset   = map[string]string{"message": "The offsets for this connector have been reset successfully"}
	errNoPartition = fail(http.StatusBadRequest, "the request names no partition: send a list under offsets")
)

// sourceOf returns the request's connector if it is a source. The sink's path reports a missing connector.
func (a offsetsAPI) sourceOf(r *http.Request) (*config.Connector, bool) {
	c, err := a.connectors.Config(r.PathValue("name"))
	return c, err == nil && c.Plugin == config.Source
}

func (a offsetsAPI) get(_ http.ResponseWriter, r *http.Request) (any, error) {
	if c, ok := a.sourceOf(r); ok {
		return sourceOffsets(r, c)
	}
	offsets, err := a.control.Offsets(r.Context(), r.PathValue("name"))
	list := offsetList{[]partitionOffset{}}
	for _, topic := range slices.Sorted(maps.Keys(offsets)) {
		for _, partition := range slices.Sorted(maps.Keys(offsets[topic])) {
			o := partitionOffset{Offset: &kafkaOffset{json.Number(strconv.FormatInt(offsets[topic][partition], 10))}}
			o.Partition.Topic, o.Partition.Partition = topic, json.Number(strconv.Itoa(int(partition)))
			list.Offsets = append(list.Offsets, o)
		}
	}
	return list, err
}

func (a offsetsAPI) patch(_ http.ResponseWriter, r *http.Request) (any, error) {
	if c, ok := a.sourceOf(r); ok {
		return offsetsAltered, a.patchSourceOffsets(r, c)
	}
	var list offsetList
	if err := decode(r, &list); err != nil {
		return nil, err
	}
	if len(list.Offsets) == 0 {
		return nil, errNoPartition
	}
	moves := processor.Offsets{}
	for i, o := range list.Offsets {
		partition, err := strconv.ParseUint(string(o.Partition.Partition), 10, 31)
		if err != nil || o.Partition.Topic == "" {
			return nil, fail(http.StatusBadRequest,
				"offsets[%d]: the partition needs kafka_topic, and a whole number as kafka_partition", i)
		}
		offset := int64(processor.NoOffset)
		if o.Offset != nil {
			offset, err = o.Offset.Offset.Int64()
			if err != nil || offset < 0 {
				return nil, fail(http.StatusBadRequest, "offsets[%d]: the offset must be null, or have a whole number as kafka_offset", i)
			}
		}
		moves.Set(o.Partition.Topic, int32(partition), offset)
	}
	return offsetsAltered, a.control.MoveOffsets(r.Context(), r.PathValue("name"), moves)
}

func (a offsetsAPI) reset(_ http.ResponseWriter, r *http.Request) (any, error) {
	if c, ok := a.sourceOf(r); ok {
		return offsetsReset, a.control.MoveSourceOffsets(r.Context(), c, nil)
	}
	return offsetsReset, a.control.MoveOffsets(r.Context(), r.PathValue("name"), nil)
}

func sourceOffsets(r *http.Request, c *config.Connector) (any, error) {
	offsets, err := source.Offsets(r.Context(), c)
	list := tableOffsetList{[]tableOffset{}}
	for _, table := range slices.Sorted(maps.Keys(offsets)) {
		o := tableOffset{Offset: offsets[table]}
		o.Partition.Table = table
		list.Offsets = append(list.Offsets, o)
	}
	return list, err
}

func (a offsetsAPI) patchSourceOffsets(r *http.Request, c *config.Connector) error {
	var list tableOffsetList
	if err := decode(r, &list); err != nil {
		return err
	}
	if len(list.Offsets) == 0 {
		return errNoPartition
	}
	moves := map[string]*source.Offset{}
	for i, o := range list.Offsets {
		if o.Partition.Table == "" {
			return fail(http.StatusBadRequest, "offsets[%d]: the partition needs a table", i)
		}
		moves[o.Partition.Table] = o.Offset
	}
	return a.control.MoveSourceOffsets(r.Context(), c, moves)
}

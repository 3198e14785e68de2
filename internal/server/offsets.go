package server

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/lakesink/lakesink/processor"
)

// partitionOffset is Connect's spelling of a sink's offset. In a request, its numbers may be text.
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

func (s *Server) getOffsets(_ http.ResponseWriter, r *http.Request) (any, error) {
	offsets, err := s.worker.Offsets(r.Context(), r.PathValue("name"))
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

func (s *Server) patchOffsets(_ http.ResponseWriter, r *http.Request) (any, error) {
	var list offsetList
	if err := decode(r, &list); err != nil {
		return nil, err
	}
	if len(list.Offsets) == 0 {
		return nil, fail(http.StatusBadRequest, "the request names no partition: send a list under offsets")
	}
	moves := processor.Offsets{}
	for i, o := range list.Offsets {
		partition, err := strconv.ParseUint(string(o.Partition.Partition), 10, 31)
		if err != nil || o.Partition.Topic == "" {
			return nil, fail(http.StatusBadRequest, "offsets[%d]: the partition needs kafka_topic, and a whole number as kafka_partition", i)
		}
		offset := int64(processor.NoOffset)
		if o.Offset != nil {
			if offset, err = o.Offset.Offset.Int64(); err != nil || offset < 0 {
				return nil, fail(http.StatusBadRequest, "offsets[%d]: the offset must be null, or have a whole number as kafka_offset", i)
			}
		}
		moves.Set(o.Partition.Topic, int32(partition), offset)
	}
	return map[string]string{"message": "The offsets for this connector have been altered successfully"},
		s.worker.MoveOffsets(r.Context(), r.PathValue("name"), moves)
}

func (s *Server) deleteOffsets(_ http.ResponseWriter, r *http.Request) (any, error) {
	return map[string]string{"message": "The offsets for this connector have been reset successfully"},
		s.worker.MoveOffsets(r.Context(), r.PathValue("name"), nil)
}

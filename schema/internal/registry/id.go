package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A Space is a kind of schema id.
type Space uint8

// The spaces. A Confluent id is a ContentID, since Apicurio's Confluent API serves those.
const (
	ContentID Space = iota + 1
	GlobalID
	GUID
)

// ID names a schema in a registry.
type ID struct {
	Space  Space
	Number uint64
	GUID   [16]byte
}

func (id ID) String() string {
	if g := id.GUID; id.Space == GUID {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return fmt.Sprint(id.Number)
}

// NumberID returns the ID of a bare number, in the space that the client is set to.
func (c *Client) NumberID(n uint64) ID { return ID{Space: c.space, Number: n} }

var errShort = errors.New("it is too short for a schema registry's framing")

// CutID reads a magic byte and an id from the start of a record or a header, and returns what follows.
func (c *Client) CutID(data []byte) (ID, []byte, error) {
	if len(data) == 0 || data[0] > 1 {
		return ID{}, nil, errors.New("it does not start with a schema registry's magic byte")
	}
	size := c.idBytes
	switch {
	case data[0] == 1:
		size = 16
	case size == 0 && len(data) > 8 && binary.BigEndian.Uint32(data[1:]) == 0:
		size = 8 // as Apicurio's own reader does
	case size == 0:
		size = 4
	}
	if len(data) <= size {
		return ID{}, nil, errShort
	}
	switch id, rest := data[1:], data[1+size:]; size {
	case 4:
		return c.NumberID(uint64(binary.BigEndian.Uint32(id))), rest, nil
	case 8:
		return c.NumberID(binary.BigEndian.Uint64(id)), rest, nil
	default:
		return ID{Space: GUID, GUID: [16]byte(id)}, rest, nil
	}
}

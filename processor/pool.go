package processor

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fetchPool lends the client the memory that it decompresses into. A record with a schema is some twenty times the
// size of its change, so this is most of what would otherwise be garbage.
type fetchPool struct {
	bytes, records sync.Pool
}

// The client clears all of a buffer that it gives back, so a small batch must not get a large one.
const (
	smallCompressed   = 4 << 10
	smallDecompressed = 32 << 10
)

func (p *fetchPool) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	if len(compressed) < smallCompressed {
		return make([]byte, 0, 4*len(compressed))
	}
	if buffer, ok := p.bytes.Get().(*[]byte); ok {
		return *buffer
	}
	return nil
}

func (p *fetchPool) PutDecompressBytes(buffer []byte) {
	if cap(buffer) > smallDecompressed {
		p.bytes.Put(&buffer)
	}
}

func (p *fetchPool) GetRecords(n int) []kgo.Record {
	if records, ok := p.records.Get().(*[]kgo.Record); ok && cap(*records) >= n && cap(*records) <= 4*n {
		return *records
	}
	return make([]kgo.Record, n)
}

func (p *fetchPool) PutRecords(records []kgo.Record) { p.records.Put(&records) }

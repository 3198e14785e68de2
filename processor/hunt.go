package processor

// hunt sizes batches while a record that the warehouse rejects is looked for. A rejection names no row, so the
// rejected range is applied in halves; once a record is found, batches grow again from small, in case the next
// one is near. Batches are built ahead of their writes, so each size assumes that the batch before it succeeds.
type hunt struct {
	suspects int // a guilty record is among this many units
	stride   int
}

// maxStride is where batches go back to their usual size.
const maxStride = 1 << 16

// limit returns how many units the next batch may have, or 0 for any number.
func (h hunt) limit() int {
	if h.suspects > 0 {
		return (h.suspects + 1) / 2
	}
	return h.stride
}

func (h *hunt) passed(units int) {
	h.suspects = max(0, h.suspects-units)
	if h.stride *= 4; h.stride > maxStride {
		h.stride = 0
	}
}

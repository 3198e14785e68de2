package config

import (
	"crypto/sha256"
	"os"
)

// inputs is a digest of each file that a config was built from. One that cannot be read counts as empty.
// Content is compared, not times, as Kubernetes swaps a mounted secret by a link.
type inputs map[string][sha256.Size]byte

func (in inputs) read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	in.note(path, data)
	return data, err
}

// note keeps the first digest of a file, so that a change in mid-read shows as a change.
func (in inputs) note(path string, data []byte) {
	if _, known := in[path]; !known {
		in[path] = sha256.Sum256(data)
	}
}

func (in inputs) changed() bool {
	for path, digest := range in {
		if data, _ := os.ReadFile(path); sha256.Sum256(data) != digest {
			return true
		}
	}
	return false
}

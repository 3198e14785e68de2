//go:build soak

package model

import "testing"

func TestSoakModel(t *testing.T) {
	runModel(t, 10_000, 2)
}

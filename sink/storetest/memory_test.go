package storetest

import "testing"

func TestMemoryPassesTheSuite(t *testing.T) { Run(t, NewMemory()) }

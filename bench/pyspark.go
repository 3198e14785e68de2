package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

//go:embed *.py
var scripts embed.FS

// runPySpark runs one of the scripts in Spark's JVM, and returns the numbers that it prints.
func (b *bench) runPySpark(ctx context.Context, script string, args ...string) ([]float64, error) {
	dir := filepath.Join(b.dir, b.newName("python"))
	if err := os.CopyFS(dir, scripts); err != nil {
		return nil, err
	}
	cmd, err := b.spark.PySpark(ctx, append([]string{filepath.Join(dir, script)}, args...)...)
	if err != nil {
		return nil, err
	}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.6000s", script, err, &complaints)
	}
	var numbers []float64
	for word := range strings.FieldsSeq(string(output)) {
		n, err := strconv.ParseFloat(word, 64)
		if err != nil {
			return nil, fmt.Errorf("%s printed %q, not numbers", script, output)
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}

package main

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/testenv/workspace"
)

const (
	valueModulus = 1_000_003
	keyModulus   = 1009
	digestDigits = 4
)

// oracle is a table's row count and checksums, worked out from the generator and never from a record. A checksum is
// a sum over the rows, weighted by key so that a value in the wrong row shows. Each column of numbers has its own.
// The columns of text share one, from an MD5 of them all.
type oracle struct {
	format format
	sums   []int64 // in the order of checksums
}

func newOracle(in format, rows iter.Seq2[int, int32]) oracle {
	o := oracle{format: in}
	labels, _ := o.checksums()
	o.sums = make([]int64, len(labels))
	var r row
	var text, digits []byte
	for id, version := range rows {
		r.fill(id, version)
		weight, next := int64(id%keyModulus+1), 2
		text = text[:0]
		for i, f := range columns {
			switch {
			case !f.isText(in):
				o.sums[next] += r[i].n % valueModulus * weight
				next++
			case r[i].null:
				text = append(text, "null|"...)
			case f.wire == "bytes":
				text = append(base64.StdEncoding.AppendEncode(text, unscaled(r[i].n)), '|')
			default:
				text = append(append(text, r[i].text...), '|')
			}
		}
		digest := md5.Sum(text)
		digits = hex.AppendEncode(digits[:0], digest[:digestDigits/2])
		for i, digit := range digits {
			o.sums[1] += int64(digit) << (7 * i) * weight
		}
		o.sums[0]++
	}
	return o
}

// checksums returns their names, and the query for them, which both engines take. It ends before the table's name.
func (o oracle) checksums() (labels []string, query string) {
	var digits, texts []string
	for i := range digestDigits {
		digits = append(digits, fmt.Sprintf("CAST(ascii(substr(digest, %d, 1)) AS BIGINT) * %d", i+1, 1<<(7*i)))
	}
	weighted := func(term string) string { return fmt.Sprintf("sum((%s) * (id %% %d + 1))", term, keyModulus) }
	labels = []string{"row count", "checksum of the text columns"}
	sums := []string{"count(*)", weighted(strings.Join(digits, " + "))}
	for _, f := range columns {
		if f.isText(o.format) {
			texts = append(texts, fmt.Sprintf("coalesce(%s, 'null')", f.name))
		} else {
			labels = append(labels, "checksum of "+f.name)
			sums = append(sums, weighted(fmt.Sprintf("coalesce(%s %% %d, -1)", f.toNumber(o.format), valueModulus)))
		}
	}
	return labels, fmt.Sprintf("SELECT %s FROM (SELECT *, md5(concat_ws('|', %s, '')) AS digest FROM ", strings.Join(sums, ", "), strings.Join(texts, ", "))
}

// check returns an error unless the table is as the oracle has it.
func (o oracle) check(ctx context.Context, ws *workspace.Server, table string) error {
	labels, query := o.checksums()
	rows, err := ws.Query(ctx, query+table+") AS t")
	if err != nil {
		return fmt.Errorf("check %s: %w", table, err)
	}
	var wrong []string
	for i, cell := range rows[0] {
		got := "0" // the sum of no rows is NULL
		if cell != nil {
			got = *cell
		}
		if want := strconv.FormatInt(o.sums[i], 10); got != want {
			wrong = append(wrong, fmt.Sprintf("the %s is %s, not %s", labels[i], got, want))
		}
	}
	if wrong != nil {
		return fmt.Errorf("%s differs from its source: %s", table, strings.Join(wrong, "; "))
	}
	return nil
}

package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

const (
	// buckets is a prime, so that keys which rise in any round step still spread over all.
	buckets = 16381
	// maxBuckets is how many may differ before it is as cheap to read every row as to pick theirs out.
	maxBuckets = buckets / 4
)

// digest is one side's SQL for a row's key and for the whole row, as text that the other side spells alike.
type digest struct{ key, row string }

// digests returns false if the rows must be read to be compared.
func (c *comparison) digests() (d [2]digest, ok bool) {
	if c.opts.Stream || c.fold != nil || slices.ContainsFunc(c.pairs, func(p pair) bool { return !p.summable() }) {
		return d, false
	}
	for i, s := range []*side{&c.source, &c.target} {
		var parts []string
		for j, column := range c.columnsOf(s) {
			p := &c.pairs[j]
			text := s.db.spell(column, p.by == kindInstant)
			if text == "" {
				return d, false
			}
			if min(p.source.kind, p.target.kind) <= kindJSON && p.by != kindBinary {
				text = s.db.sized(text)
			}
			parts = append(parts, "coalesce("+text+", 'n')")
		}
		d[i] = digest{joined(parts[:c.keys]), joined(parts)}
	}
	return d, true
}

// summable reports whether equal spellings of the two columns mean equal values.
func (p pair) summable() bool {
	a, b := min(p.source.kind, p.target.kind), max(p.source.kind, p.target.kind)
	return p.protect == nil && p.fixed == nil && p.source.expr != "NULL" && (a == b || a.exact() && b.exact() || a.float() && b.float() ||
		a == kindWall || a == kindText && (b == kindJSON || b == kindInteger || b == kindDecimal))
}

// joined nests its calls, as PostgreSQL gives a function at most 100 arguments.
func joined(parts []string) string {
	if len(parts) == 1 {
		return parts[0]
	}
	var groups []string
	for group := range slices.Chunk(parts, 90) {
		groups = append(groups, "concat_ws('|', "+commas(group)+")")
	}
	return joined(groups)
}

// bucket is the checksum of some rows.
type bucket struct {
	rows, keys int64
	sum        string
}

// narrow sums each side's rows by bucket. It returns conditions for the rows that are yet to be compared, how many
// those are on both sides together, and how many on each are equal.
func (c *comparison) narrow(ctx context.Context, d [2]digest) (conditions [2]string, equal, open int64, err error) {
	c.meter("checksums", 0)
	var sums [2][]bucket
	var bucketOf [2]string
	err = c.both(ctx, func(ctx context.Context, i int, s *side) (err error) {
		var hash string
		bucketOf[i], hash = c.hashes(s, d[i])
		// Sums cannot show a key that both sides have twice.
		countKeys := s == &c.target && !c.keyedBy(&c.source) && !c.keyedBy(&c.target)
		sums[i], err = sum(ctx, s, bucketOf[i], hash, d[i].key, countKeys)
		return err
	})
	if err != nil {
		return conditions, 0, 0, err
	}
	var differing []string
	for i, source := range sums[0] {
		if target := sums[1][i]; source == target {
			equal += source.rows
		} else {
			differing, open = append(differing, strconv.Itoa(i)), open+source.rows+target.rows
		}
	}
	if len(differing) > maxBuckets {
		return conditions, 0, open + 2*equal, nil
	}
	return [2]string{in(bucketOf[0], differing), in(bucketOf[1], differing)}, equal, open, nil
}

// hashes returns the SQL for a row's bucket and for its hash.
func (c *comparison) hashes(s *side, d digest) (bucket, hash string) {
	columns := c.columnsOf(s)
	bucket, hash = s.db.hash(d.key), s.db.hash(d.row)
	if !slices.ContainsFunc(c.pairs, func(p pair) bool { return p.source.engine != "postgres" || !sameType(p.source, p.target) }) {
		bucket, hash = pgOwnHash(columns[:c.keys]), pgOwnHash(columns)
	}
	if first := c.pairs[0]; c.keys == 1 && first.source.kind == kindInteger && first.target.kind == kindInteger {
		bucket = "coalesce(" + columns[0].expr + ", 0)"
	}
	return fmt.Sprintf("abs(%s %% %d)", bucket, buckets), hash
}

func sum(ctx context.Context, s *side, bucketOf, hash, key string, countKeys bool) ([]bucket, error) {
	inner, keys := "", "count(*)"
	if countKeys {
		inner, keys = ", "+s.db.hash(key)+" AS k", "count(DISTINCT k)"
	}
	sums := make([]bucket, buckets)
	sql := fmt.Sprintf("SELECT b, count(*), %s, %s FROM (\nSELECT %s AS b, %s AS h%s%s\n) AS r GROUP BY b", keys, s.db.sum("h"), bucketOf, hash, inner, s.fromWhere(""))
	return sums, s.db.query(ctx, sql, func(row [][]byte) error {
		i, badBucket := strconv.Atoi(string(row[0]))
		rows, badRows := strconv.ParseInt(string(row[1]), 10, 64)
		keys, badKeys := strconv.ParseInt(string(row[2]), 10, 64)
		if errors.Join(badBucket, badRows, badKeys) != nil || i < 0 || i >= buckets || row[3] == nil {
			return errors.New("a checksum came out wrong; compare with --stream")
		}
		sums[i] = bucket{rows, keys, string(row[3])}
		return nil
	})
}

// joinThere has the workspace that holds both sides return the rows that have no equal, or whose key is not their own.
func (c *comparison) joinThere(ctx context.Context, d [2]digest, piles [2]*pile) (equal int64, err error) {
	progress := c.meter("joining", 0)
	var subqueries, selects []string
	var encoders []*encoder
	for i, s := range []*side{&c.source, &c.target} {
		alias, e := s.label[:1], c.encoder(s)
		inner := []string{fmt.Sprintf("CASE WHEN count(*) OVER (PARTITION BY sha2(%s, 256)) = 1 THEN sha2(%s, 256) END AS h, 1 AS found", d[i].key, d[i].row)}
		selects = append(selects, fmt.Sprintf("%s.found AS %[1]s_found", alias))
		for j, column := range e.columns {
			inner, selects = append(inner, fmt.Sprintf("%s AS c%d", column.expr, j)), append(selects, fmt.Sprintf("%s.c%d AS %[1]s%[2]d", alias, j))
		}
		subqueries, encoders = append(subqueries, "(\nSELECT "+commas(inner)+s.fromWhere("")+"\n) AS "+alias), append(encoders, e)
	}
	sql := fmt.Sprintf("SELECT %s\nFROM %s FULL JOIN %s ON s.h = t.h\nWHERE s.found IS NULL OR t.found IS NULL", commas(selects), subqueries[0], subqueries[1])
	err = c.target.db.query(ctx, sql, func(row [][]byte) error {
		progress.step()
		if row[0] != nil {
			return piles[0].add(encoders[0].encode(row[1 : len(row)/2]))
		}
		return piles[1].add(encoders[1].encode(row[len(row)/2+1:]))
	})
	if err = cmp.Or(err, piles[0].rest(), piles[1].rest()); err != nil {
		return 0, err
	}
	counted, err := textRows(ctx, c.source.db, "SELECT count(*)"+c.source.fromWhere(""))
	if err != nil {
		return 0, err
	}
	total, err := strconv.ParseInt(counted[0][0], 10, 64)
	return max(0, total-piles[0].count), err
}

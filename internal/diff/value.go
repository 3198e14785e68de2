package diff

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// kind is what a column's values are. Whatever their engine, they travel as the text that the sink would write to
// a STRING column, so that they can be hashed as the sink hashes them, and be given to it for a repair.
type kind uint8

const (
	kindText kind = iota
	kindBinary
	kindJSON
	kindBool
	kindInteger
	kindDecimal
	kindFloat32
	kindFloat64
	kindDate
	kindWall // a timestamp without a zone
	kindInstant
)

func (k kind) exact() bool  { return kindBool <= k && k <= kindDecimal }
func (k kind) float() bool  { return k == kindFloat32 || k == kindFloat64 }
func (k kind) number() bool { return k.exact() || k.float() }
func (k kind) moment() bool { return k >= kindDate }

// commonKind returns what two columns are compared as.
func commonKind(a, b kind) kind {
	a, b = min(a, b), max(a, b)
	switch {
	case a == kindText, a == kindJSON, a.number() && b.number(), a.moment(), a == b:
		return b
	case b == kindJSON:
		return a
	default:
		return kindText
	}
}

// Tolerance is how far values may be apart and still count as equal. It never applies to keys.
type Tolerance struct {
	Absolute float64       `json:"absolute,omitempty"`
	Relative float64       `json:"relative,omitempty"` // a share of the larger number
	Time     time.Duration `json:"time,omitempty"`
}

// equal compares a source's cell with a target's. A source cell whose value is unknown equals any.
func (p *pair) equal(source, target schema.Cell, t Tolerance) bool {
	switch {
	case source.State == schema.Unchanged, source.State == schema.Absent:
		return true
	case source.State != schema.Present || target.State != schema.Present:
		return source.State == target.State
	case bytes.Equal(source.Value, target.Value):
		return true
	}
	a, b := p.canonical(source.Value, p.source.kind), p.canonical(target.Value, p.target.kind)
	return bytes.Equal(a, b) || t != Tolerance{} && p.keeps(source.Value) && t.covers(p.by, string(a), string(b))
}

func (t Tolerance) covers(by kind, a, b string) bool {
	if by.moment() {
		x, errX := time.Parse(rows.WallLayout, a)
		y, errY := time.Parse(rows.WallLayout, b)
		return errX == nil && errY == nil && x.Sub(y).Abs() <= t.Time
	}
	if !by.number() || !numberPattern.MatchString(a) || !numberPattern.MatchString(b) {
		return false
	}
	// As fractions, so that a tolerance of 0.01 covers 1.00 and 1.01.
	x, y := fraction(a), fraction(b)
	gap, larger := new(big.Rat).Sub(x, y), x.Abs(x)
	if y.Abs(y).Cmp(larger) > 0 {
		larger = y
	}
	gap.Abs(gap)
	return gap.Cmp(fraction(strconv.FormatFloat(t.Absolute, 'g', -1, 64))) <= 0 ||
		gap.Cmp(larger.Mul(larger, fraction(strconv.FormatFloat(t.Relative, 'g', -1, 64)))) <= 0
}

// fraction reads text that matches numberPattern.
func fraction(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// canonical returns the one text of a value of kind k, among those of the pair. Text that does not stand for
// what the other side holds stays as it is, and so differs.
func (p *pair) canonical(text []byte, k kind) []byte {
	if k == kindJSON && p.by != kindJSON {
		var s string
		if err := json.Unmarshal(text, &s); err == nil && text[0] == '"' {
			text, k = []byte(s), kindText
		}
	}
	switch {
	case p.by.number() && !p.numeral(text, k):
		return text
	case p.by == kindJSON:
		return canonicalJSON(text, p.source.structs || p.target.structs)
	case p.by.moment():
		return p.canonicalMoment(text, k)
	case !p.by.number(), k == kindInteger, k == kindDecimal && !p.by.float():
		return text
	case string(text) == "true":
		return []byte("1")
	case string(text) == "false":
		return []byte("0")
	case p.by.float():
		return p.canonicalFloat(text, k)
	default:
		return plainNumber(text)
	}
}

var (
	wholeNumeral    = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)
	fractionNumeral = regexp.MustCompile(`^(-?((0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|Infinity)|NaN)$`)
)

// numeral reports whether a value of a pair that is compared as numbers says no more than its number. The text 007
// says more than 7, and so does 7.0 where no fraction is kept.
func (p *pair) numeral(text []byte, k kind) bool {
	switch {
	case k.float():
		return fractionNumeral.Match(text) // a topic hands on its text as it came
	case k.number(), k == kindJSON, p.hide != nil:
		return true
	case p.by == kindBool:
		return slices.Contains([]string{"true", "false", "1", "0"}, string(text))
	case p.source.kind.number() || p.by != kindInteger && !p.target.whole:
		return fractionNumeral.Match(text)
	default:
		return wholeNumeral.Match(text)
	}
}

// keeps reports whether a source's value is still itself once it is taken for a number, if it is.
func (p *pair) keeps(text []byte) bool {
	switch k := p.source.kind; {
	case !p.by.number():
		return true
	case k == kindInteger:
		return wholeNumeral.Match(text)
	case k == kindDecimal:
		return fractionNumeral.Match(text)
	default:
		return p.numeral(text, k)
	}
}

// asStored formats a value from a topic as the warehouse would give it back. Text that is no plain number stays as it is.
func asStored(text []byte, k kind) []byte {
	if k == kindDecimal && fractionNumeral.Match(text) {
		return plainNumber(text)
	}
	return text
}

// canonicalFloat takes a decimal to the nearest float of the other side's width, as storing it there does.
func (p *pair) canonicalFloat(text []byte, k kind) []byte {
	bits := 64
	if !k.float() && p.by == kindFloat32 {
		bits = 32
	}
	f, err := strconv.ParseFloat(string(text), bits)
	switch {
	case err != nil:
		return text
	case f == 0:
		return []byte("0")
	case f == math.Trunc(f) && math.Abs(f) < 1e21:
		return strconv.AppendFloat(nil, f, 'f', 0, 64) // every digit, to be told from the integers around it
	default:
		return rows.AppendSinkFloat(nil, f)
	}
}

// canonicalMoment writes a date as its midnight, and an instant as the wall clock in UTC.
func (p *pair) canonicalMoment(text []byte, k kind) []byte {
	switch infinite := bytes.HasSuffix(text, []byte("infinity")); {
	case infinite && p.source.engine == p.target.engine:
		return text
	case infinite && text[0] == '-':
		return []byte("0001-01-01T00:00:00.000000")
	case infinite && (k == kindDate || p.by == kindDate):
		return []byte("9999-12-31T00:00:00.000000")
	case infinite:
		return []byte("9999-12-31T23:59:59.999999")
	case k == kindDate:
		return append(bytes.Clone(text), "T00:00:00.000000"...)
	case k.moment():
		return bytes.TrimSuffix(text, []byte("Z"))
	}
	if micros, err := readInstant(nil, text); err == nil {
		return rows.AppendTime(nil, time.UnixMicro(int64(binary.LittleEndian.Uint64(micros))).UTC(), rows.WallLayout)
	}
	return bytes.TrimSuffix(text, []byte("Z"))
}

// Text without a schema converts to any type.
var readInstant, _ = schema.Converter(schema.Column{Inferred: true}, schema.Type{Kind: schema.Timestamp})

// parser appends the text of a value that an engine has printed in its own way.
type parser func(dst, raw []byte) []byte

func parseFloat(bits int) parser {
	return func(dst, raw []byte) []byte {
		f, err := strconv.ParseFloat(string(raw), bits)
		if err != nil {
			return append(dst, raw...)
		}
		return rows.AppendSinkFloat(dst, f)
	}
}

func parseBool(dst, raw []byte) []byte {
	return strconv.AppendBool(dst, raw[0] == 't' || raw[0] == '1')
}

// parseMoment reads 2024-01-02 03:04:05.6, which from PostgreSQL may go on with +00 and BC.
func parseMoment(k kind) parser {
	return func(dst, raw []byte) []byte {
		raw, bc := bytes.CutSuffix(raw, []byte(" BC"))
		date, clock, timed := bytes.Cut(bytes.TrimSuffix(raw, []byte("+00")), []byte(" "))
		switch digits := bytes.IndexByte(date, '-'); {
		case digits <= 0:
			return append(dst, raw...) // an infinity
		case bc:
			year, _ := strconv.Atoi(string(date[:digits]))
			dst, date = time.Date(1-year, 1, 1, 0, 0, 0, 0, time.UTC).AppendFormat(dst, "2006"), date[digits:]
		case digits > 4:
			dst = append(dst, '+')
		}
		const midnight = "00:00:00.000000"
		dst = append(dst, date...)
		if timed {
			dst = append(append(append(dst, 'T'), clock...), midnight[min(len(clock), len(midnight)):]...)
		}
		if k == kindInstant {
			dst = append(dst, 'Z')
		}
		return dst
	}
}

var numberPattern = regexp.MustCompile(`^([+-]?)(\d+)(?:\.(\d*))?(?:[eE]([+-]?\d{1,3}))?$`)

// plainNumber writes a number without an exponent, and without zeroes that say nothing.
func plainNumber(text []byte) []byte {
	m := numberPattern.FindSubmatch(text)
	if m == nil {
		return text
	}
	exponent, _ := strconv.Atoi(string(m[4]))
	digits, point := string(m[2])+string(m[3]), len(m[2])+exponent
	digits = strings.Repeat("0", max(0, -point)) + digits + strings.Repeat("0", max(0, point-len(digits)))
	whole, part := strings.TrimLeft(digits[:max(0, point)], "0"), strings.TrimRight(digits[max(0, point):], "0")
	var plain []byte
	if string(m[1]) == "-" && whole+part != "" {
		plain = append(plain, '-')
	}
	plain = append(plain, whole...)
	if whole == "" {
		plain = append(plain, '0')
	}
	if part != "" {
		plain = append(append(plain, '.'), part...)
	}
	return plain
}

// canonicalJSON sorts members and normalizes numbers and strings. The fields of a STRUCT have no case, and one that
// is NULL is as good as none. Text that parsing would lose some of, such as a member that is there twice, stays as it is.
func canonicalJSON(text []byte, structs bool) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil || !jsontext.Value(text).IsValid() {
		return text
	}
	canonical, err := json.Marshal(normalize(value, structs))
	if err != nil {
		return text
	}
	return canonical
}

func normalize(value any, structs bool) any {
	switch v := value.(type) {
	case json.Number:
		return json.Number(plainNumber([]byte(v)))
	case []any:
		for i := range v {
			v[i] = normalize(v[i], structs)
		}
	case map[string]any:
		members := make(map[string]any, len(v))
		for name, member := range v {
			if structs {
				if member == nil {
					continue
				}
				name = foldedAmong(name, v)
			}
			members[name] = normalize(member, structs)
		}
		return members
	}
	return value
}

// foldedAmong returns a name in lower case, unless that would make it another's.
func foldedAmong(name string, members map[string]any) string {
	for other := range members {
		if other != name && strings.EqualFold(other, name) {
			return name
		}
	}
	return strings.ToLower(name)
}

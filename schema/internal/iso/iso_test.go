package iso

import (
	"testing"
	"time"
)

func FuzzTimestamp(f *testing.F) {
	for _, seed := range []string{
		"2024-02-29T23:59:59.999999999Z", "2023-02-29T00:00:00Z", "2024-01-02T03:04:05-05:30", "2024-01-02Z", "2024-13-01",
		"2024-01-00", "-0044-03-15 12:00", "+294247-01-10T04:00:25.2Z", "2024-01-02T24:00:00+0100", "2024-01-02T24:00:01Z",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wall, offset, err := ParseTimestamp([]byte(text))
		// time.Parse is lenient, so it is the judge only of text that it would write itself.
		if want, wantErr := time.Parse(time.RFC3339Nano, text); wantErr == nil && want.Format(time.RFC3339Nano) == text {
			if _, zone := want.Zone(); max(zone, -zone) <= 18*3600 && (err != nil || !wall.Add(-offset).Equal(want)) {
				t.Fatalf("got %v %v, %v", wall, offset, err)
			}
		}
		if err != nil || wall.Year() > 999_999_999 {
			return
		}
		written := AppendOffset(AppendTimestamp(nil, wall), offset)
		if again, againOffset, err := ParseTimestamp(written); err != nil || !again.Equal(wall) || againOffset != offset {
			t.Fatalf("%s reads back as %v %v, %v", written, again, againOffset, err)
		}
	})
}

func FuzzTime(f *testing.F) {
	for _, seed := range []string{"24:00:00Z", "04:05", "04:05:11.789+01:00:30", "4:05", "04:60"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clock, offset, err := ParseTime([]byte(text))
		if err != nil {
			return
		}
		written := AppendOffset(AppendTime(nil, clock), offset)
		if again, againOffset, err := ParseTime(written); err != nil || again != clock.Truncate(time.Microsecond) || againOffset != offset {
			t.Fatalf("%s reads back as %v %v, %v", written, again, againOffset, err)
		}
	})
}

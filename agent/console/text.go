package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// maxNameBytes is more than any topic's name has.
const maxNameBytes = 256

// shown leaves readable text as it is. Anything else is quoted with escapes, so that no byte is hidden
// and none can reorder the text around it.
func shown(s string) string {
	unreadable := func(r rune) bool { return !unicode.IsGraphic(r) && !strings.ContainsRune("\n\r\t", r) }
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unreadable) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

// shownUpTo is shown for about the first limitBytes, cut between characters.
func shownUpTo[T string | []byte](s T, limitBytes int) string {
	if len(s) <= limitBytes {
		return shown(string(s))
	}
	end := limitBytes
	for end > limitBytes-utf8.UTFMax+1 && !utf8.RuneStart(s[end]) {
		end--
	}
	return shown(string(s[:end])) + "…"
}

func shownName(name string) string { return shownUpTo(name, maxNameBytes) }

func count[T int | int32 | int64](n T) string { return humanize.Comma(int64(n)) }

func plural[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(0, bytes))) }

func perSecond(bytes int64) string { return size(bytes) + "/s" }

// span writes a time in the largest unit that it fills twice.
func span(ms int64) string {
	units := []struct {
		name   string
		length time.Duration
	}{{"days", 24 * time.Hour}, {"h", time.Hour}, {"min", time.Minute}, {"s", time.Second}}
	for _, unit := range units {
		if n := float64(ms) / float64(unit.length.Milliseconds()); n >= 2 {
			return humanize.FtoaWithDigits(n, 1) + " " + unit.name
		}
	}
	return fmt.Sprintf("%d ms", ms)
}

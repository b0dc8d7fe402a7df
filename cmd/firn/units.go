package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

type timeUnit struct {
	length time.Duration
	// names starts with the one that is printed.
	names []string
}

var timeUnits = []timeUnit{
	{365 * day, []string{"y", "yr", "yrs", "year", "years"}},
	{7 * day, []string{"w", "wk", "week", "weeks"}},
	{day, []string{"d", "day", "days"}},
	{time.Hour, []string{"h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, []string{"m", "min", "mins", "minute", "minutes"}},
	{time.Second, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, []string{"ms"}},
}

var (
	durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*`)
	// A comma is refused, since 1,500 is a different number from one country to the next.
	sizeWithUnit = regexp.MustCompile(`^\d+(?:\.\d+)?\s*[A-Za-z]+$`)

	errDuration = errors.New("give a time with its unit, such as 90s, 15m, 12h, 7d or 1d12h")
	errSize     = errors.New("give a size with its unit, such as 500MB or 1.5GiB")
)

// parseDuration adds days, weeks and years to Go's durations.
func parseDuration(text string) (time.Duration, error) {
	rest := clean(text)
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, errDuration
		}
		if term[2] == "M" {
			return 0, errors.New("a capital M could be minutes or months: write min, or give days, as in 30d")
		}
		unit := slices.IndexFunc(timeUnits, func(u timeUnit) bool { return slices.Contains(u.names, strings.ToLower(term[2])) })
		if unit < 0 {
			return 0, errDuration
		}
		count, _ := strconv.ParseFloat(term[1], 64) // too large a number becomes infinite, and is refused below
		total, rest = total+count*float64(timeUnits[unit].length), rest[len(term[0]):]
	}
	if total >= math.MaxInt64 {
		return 0, errors.New("the longest time is 292 years")
	}
	return time.Duration(total).Round(time.Millisecond), nil
}

// formatMs uses the largest unit, up to days, that divides the time.
func formatMs(ms int64) string {
	for _, unit := range timeUnits {
		if length := unit.length.Milliseconds(); unit.length <= day && ms != 0 && ms%length == 0 {
			return fmt.Sprint(ms/length, unit.names[0])
		}
	}
	return "0"
}

func parseSize(text string) (int64, error) {
	text = clean(text)
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 || !sizeWithUnit.MatchString(text) {
		return 0, errSize
	}
	return int64(size), nil
}

func parseMs(text string) (int64, error) {
	d, err := parseDuration(text)
	return d.Milliseconds(), err
}

// parseLimit reads a time or a size, or a word for no limit, which Kafka writes as -1.
func parseLimit(text string, parse func(string) (int64, error)) (string, error) {
	if slices.Contains([]string{"forever", "unlimited", "infinite", "-1"}, strings.ToLower(clean(text))) {
		return "-1", nil
	}
	limit, err := parse(text)
	if err != nil {
		return "", fmt.Errorf(`%w, or "unlimited"`, err)
	}
	return strconv.FormatInt(limit, 10), nil
}

// parseSetting splits KEY=VALUE. A key that ends in .ms or .bytes also takes a value with a unit.
func parseSetting(pair string) (key, value string, err error) {
	key, value, found := strings.Cut(pair, "=")
	key, value = strings.ToLower(clean(key)), clean(value)
	_, notNumber := strconv.ParseInt(value, 10, 64)
	switch {
	case !found || key == "":
		err = errors.New("write a setting as KEY=VALUE")
	case notNumber != nil && strings.HasSuffix(key, ".ms"):
		value, err = parseLimit(value, parseMs)
	case notNumber != nil && strings.HasSuffix(key, ".bytes"):
		value, err = parseLimit(value, parseSize)
	}
	if err != nil {
		return "", "", fmt.Errorf("%q: %w", pair, err)
	}
	return key, value, nil
}

type durationFlag time.Duration

func (d *durationFlag) String() string { return formatMs(time.Duration(*d).Milliseconds()) }
func (*durationFlag) Type() string     { return "duration" }

func (d *durationFlag) Set(text string) error {
	parsed, err := parseDuration(text)
	*d = durationFlag(parsed)
	return err
}

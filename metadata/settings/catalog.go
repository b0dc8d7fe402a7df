// Package settings is the catalog of topic configs and broker settings: their checks, defaults and synonyms.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// definition describes one key.
type definition struct {
	key      string
	kind     kmsg.ConfigType
	field    int
	fallback *string
	min, max float64
	allowed  []string
	pattern  *regexp.Regexp
	idle     string
	static   bool
	perAgent bool
	// from lists the broker settings that give a topic config its default, strongest first.
	from []*definition
	// unitMs is set on a broker setting in minutes or hours whose topic config is in milliseconds.
	unitMs int64
}

type catalog map[string]*definition

func (c catalog) sorted() []*definition {
	return slices.SortedFunc(maps.Values(c), func(a, b *definition) int { return strings.Compare(a.key, b.key) })
}

var (
	topicFields  = definitionsOf[Topic]()
	brokerFields = definitionsOf[Broker]()
	localFields  = definitionsOf[Local]()

	topicCatalog  = catalogOf(topicFields, definitionsOf[idleTopic]())
	brokerCatalog = catalogOf(brokerFields, topicDefaults())
	localCatalog  = catalogOf(localFields)
)

func catalogOf(groups ...[]*definition) catalog {
	c := catalog{}
	for _, d := range slices.Concat(groups...) {
		c[d.key] = d
	}
	return c
}

func topicDefaults() (all []*definition) {
	for _, d := range topicCatalog {
		all = append(all, d.from...)
	}
	return all
}

func definitionsOf[T any]() (all []*definition) {
	for field := range reflect.TypeFor[T]().Fields() {
		if field.Tag.Get("key") != "" {
			all = append(all, define(field))
		}
	}
	return all
}

var kinds = map[reflect.Kind]kmsg.ConfigType{
	reflect.Bool: kmsg.ConfigTypeBoolean, reflect.String: kmsg.ConfigTypeString, reflect.Slice: kmsg.ConfigTypeList,
	reflect.Int: kmsg.ConfigTypeInt, reflect.Int32: kmsg.ConfigTypeInt, reflect.Int64: kmsg.ConfigTypeLong,
	reflect.Float64: kmsg.ConfigTypeDouble,
}

// define reads a field's tags:
//
//	key       the name
//	default   the built-in value, where MAX is 2^63-1; without it the value is null and the field zero
//	min, max  the range of a number; the default is always allowed
//	bits      32 for an int64 field that Kafka types as INT
//	in, match the words allowed, or their pattern, for a string or each item of a list
//	from      the broker settings that give a topic config its default
//	static    true if it cannot change at run time
//	agent     true if it may also be set for one agent
//	idle      why it changes nothing
func define(field reflect.StructField) *definition {
	tag := field.Tag
	d := &definition{
		key: tag.Get("key"), kind: kinds[field.Type.Kind()], field: field.Index[0],
		min: bound(tag.Get("min"), -1), max: bound(tag.Get("max"), 1),
		allowed: SplitList(tag.Get("in")), idle: tag.Get("idle"), static: tag.Get("static") == "true",
		perAgent: tag.Get("agent") == "true",
	}
	if tag.Get("bits") == "32" {
		d.kind = kmsg.ConfigTypeInt
	}
	if value, ok := tag.Lookup("default"); ok {
		d.fallback = new(strings.Replace(value, "MAX", strconv.Itoa(math.MaxInt64), 1))
	}
	if pattern := tag.Get("match"); pattern != "" {
		d.pattern = regexp.MustCompile(pattern)
	}
	names := SplitList(tag.Get("from"))
	for i, name := range names {
		d.from = append(d.from, d.synonym(name, i == len(names)-1))
	}
	return d
}

func bound(text string, sign int) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return math.Inf(sign)
}

// synonym makes a broker setting from a topic config. As in Kafka, only the weakest synonym has a default.
func (d *definition) synonym(key string, weakest bool) *definition {
	s := *d
	s.key, s.from = key, nil
	switch {
	case strings.HasSuffix(key, ".hours"):
		s.unitMs, s.kind = 3_600_000, kmsg.ConfigTypeInt
	case strings.HasSuffix(key, ".minutes"):
		s.unitMs, s.kind = 60_000, kmsg.ConfigTypeInt
	}
	if !weakest {
		s.fallback = nil
	} else if s.unitMs != 0 {
		ms, _ := strconv.ParseInt(*d.fallback, 10, 64)
		s.fallback = new(strconv.FormatInt(ms/s.unitMs, 10))
	}
	return &s
}

// SplitList gives the items of a comma-separated value, without spaces or empty items.
func SplitList(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// parse returns a bool, int64, float64, string or []string.
func (d *definition) parse(text string) (any, error) {
	text = strings.TrimSpace(text)
	switch d.kind {
	case kmsg.ConfigTypeBoolean:
		if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
			return nil, errors.New("it must be true or false")
		}
		return strings.EqualFold(text, "true"), nil
	case kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		bits := 64
		if d.kind == kmsg.ConfigTypeInt {
			bits = 32
		}
		n, err := strconv.ParseInt(text, 10, bits)
		if err != nil {
			return nil, fmt.Errorf("it must be a whole number that fits in %d bits", bits)
		}
		return n, d.checkRange(text, float64(n))
	case kmsg.ConfigTypeDouble:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) {
			return nil, errors.New("it must be a number")
		}
		return n, d.checkRange(text, n)
	case kmsg.ConfigTypeList:
		return d.parseList(text)
	default:
		return d.parseWord(text)
	}
}

func (d *definition) checkRange(text string, n float64) error {
	switch {
	case d.fallback != nil && text == *d.fallback:
		return nil
	case n < d.min:
		return fmt.Errorf("it must be at least %.0f", d.min)
	case n > d.max:
		return fmt.Errorf("it must be at most %.0f", d.max)
	}
	return nil
}

func (d *definition) parseList(text string) (items []string, err error) {
	seen := map[string]bool{}
	for _, item := range SplitList(text) {
		if item, err = d.parseWord(item); err != nil {
			return nil, err
		}
		if !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items, nil
}

func (d *definition) parseWord(text string) (string, error) {
	if d.pattern != nil && !d.pattern.MatchString(text) {
		return "", fmt.Errorf("each item must match %s", d.pattern)
	}
	if len(d.allowed) == 0 {
		return text, nil
	}
	for _, word := range d.allowed {
		if strings.EqualFold(word, text) {
			return word, nil
		}
	}
	return "", fmt.Errorf("it must be one of: %s", strings.Join(d.allowed, ", "))
}

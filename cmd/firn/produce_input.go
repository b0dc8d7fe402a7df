package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxInputBytes bounds one line, and what waits to be sent.
const maxInputBytes = 64 << 20

var errInputTooLong = fmt.Errorf("it is longer than %s, the most that one record may be", formatBytes(maxInputBytes))

// recordInput says how standard input becomes records.
type recordInput struct {
	flags                  *pflag.FlagSet
	format, key, separator string
	tombstones             bool
	headerPairs            []string
	headers                []kgo.RecordHeader
	blankLines             int
}

func (in *recordInput) register(flags *pflag.FlagSet) {
	in.flags = flags
	flags.StringVarP(&in.key, "key", "k", "", "give every record the key `TEXT`")
	flags.StringVarP(&in.separator, "key-separator", "K", "", "split each line into key and value at the first `TEXT` (\\t is a tab)")
	flags.BoolVar(&in.tombstones, "tombstones", false, "send an empty value as null, which deletes the key from a compacted topic")
	flags.StringArrayVarP(&in.headerPairs, "header", "H", nil, "give every record the header `KEY=VALUE` (repeatable)")
	flags.StringVar(&in.format, "input", "lines", "`FORMAT`: lines, json (as consume --json prints) or raw (one record)")
}

func (in *recordInput) keyed() bool { return in.flags.Changed("key") || in.separator != "" }

func unescapeTab(text string) string { return strings.ReplaceAll(text, `\t`, "\t") }

func (in *recordInput) check() error {
	in.format, in.separator = strings.ToLower(clean(in.format)), unescapeTab(in.separator)
	switch {
	case !slices.Contains([]string{"lines", "json", "raw"}, in.format):
		return fmt.Errorf("--input %q: use lines, json or raw", in.format)
	case in.separator != "" && (in.flags.Changed("key") || in.format != "lines"):
		return errors.New("--key-separator splits lines: leave out --key and --input")
	}
	for _, pair := range in.headerPairs {
		key, value, found := strings.Cut(pair, "=")
		if !found {
			return fmt.Errorf("--header %q: write it as KEY=VALUE", pair)
		}
		in.headers = append(in.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	return nil
}

// read passes each record to send, until that returns false.
func (in *recordInput) read(source io.Reader, send func(*kgo.Record) bool) error {
	if in.format == "raw" {
		value, err := io.ReadAll(io.LimitReader(source, maxInputBytes+1))
		if len(value) > maxInputBytes {
			err = errInputTooLong
		}
		if err != nil {
			return fmt.Errorf("standard input: %w", err)
		}
		send(in.complete(&kgo.Record{Value: value}))
		return nil
	}
	lines := bufio.NewScanner(transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), maxInputBytes)
	lines.Split(splitLines())
	number := 1
	for ; lines.Scan(); number++ {
		record, err := in.parse(lines.Bytes())
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if record != nil && !send(in.complete(record)) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w", number, errInputTooLong)
	}
	return lines.Err()
}

// splitLines ends a line at LF, CRLF or CR, as Kafka's console producer does.
func splitLines() bufio.SplitFunc {
	searched := 0 // a long line arrives in many small reads
	return func(data []byte, atEOF bool) (int, []byte, error) {
		end := len(data)
		if i := bytes.IndexAny(data[searched:], "\r\n"); i >= 0 {
			end = searched + i
		}
		rest := data[end:]
		if len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r") {
			searched = end
			return 0, nil, nil
		}
		searched = 0
		if bytes.HasPrefix(rest, []byte("\r\n")) {
			return end + 2, data[:end], nil
		}
		return min(end+1, len(data)), data[:end], nil
	}
}

// parse returns nil for a line that is skipped.
func (in *recordInput) parse(line []byte) (*kgo.Record, error) {
	switch {
	case len(bytes.Trim(line, " ")) == 0:
		in.blankLines++
		return nil, nil
	case in.format == "json":
		return recordFromJSON(line)
	case in.separator == "":
		return &kgo.Record{Value: bytes.Clone(line)}, nil
	}
	key, value, found := bytes.Cut(bytes.Clone(line), []byte(in.separator))
	if !found {
		return nil, fmt.Errorf("it has no %q between a key and a value; check --key-separator", in.separator)
	}
	return &kgo.Record{Key: key, Value: value}, nil
}

func (in *recordInput) complete(r *kgo.Record) *kgo.Record {
	if r.Key == nil && in.flags.Changed("key") {
		r.Key = []byte(in.key)
	}
	if in.tombstones && len(r.Value) == 0 {
		r.Value = nil
	}
	r.Headers = append(r.Headers, in.headers...)
	return r
}

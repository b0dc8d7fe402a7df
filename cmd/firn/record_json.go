package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// jsonRecord is a record as consume --json prints it and produce --input json reads it.
// Bytes that are not UTF-8 go in the Base64 field in place of the plain one.
type jsonRecord struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	jsonPair
	Headers []jsonPair `json:"headers,omitempty"`
}

type jsonPair struct {
	Key         *string `json:"key"`
	KeyBase64   []byte  `json:"keyBase64,omitempty"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"valueBase64,omitempty"`
}

func pairOf(key, value []byte) (p jsonPair) {
	split := func(data []byte) (*string, []byte) {
		if data == nil || !utf8.Valid(data) {
			return nil, data
		}
		return new(string(data)), nil
	}
	p.Key, p.KeyBase64 = split(key)
	p.Value, p.ValueBase64 = split(value)
	return p
}

func (p jsonPair) bytes() (key, value []byte) {
	join := func(text *string, binary []byte) []byte {
		if text != nil {
			return []byte(*text)
		}
		return binary
	}
	return join(p.Key, p.KeyBase64), join(p.Value, p.ValueBase64)
}

func recordToJSON(r *kgo.Record) jsonRecord {
	out := jsonRecord{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, jsonPair: pairOf(r.Key, r.Value)}
	// RFC 3339 has four digits for the year, and a producer may have sent any number.
	if at := r.Timestamp.UTC(); at.UnixMilli() >= 0 && at.Year() <= 9999 {
		out.Timestamp = at
	}
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, pairOf([]byte(h.Key), h.Value))
	}
	return out
}

// recordFromJSON ignores where a record was. It is strict, since a missing value would delete a key.
func recordFromJSON(line []byte) (*kgo.Record, error) {
	var in struct {
		jsonRecord
		Value json.RawMessage `json:"value"`
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&in)
	switch {
	case err != nil:
	case !utf8.Valid(line):
		err = errors.New("it is not UTF-8")
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		err = errors.New("more follows the record")
	case in.Value != nil:
		err = json.Unmarshal(in.Value, &in.jsonRecord.Value)
	case in.ValueBase64 == nil:
		err = errors.New(`it has no "value"`)
	}
	if err != nil {
		return nil, fmt.Errorf(`%w; --input json reads lines like {"key":"k","value":"text"}, and without it each line is a value as it stands`, err)
	}
	r := &kgo.Record{Timestamp: in.Timestamp}
	r.Key, r.Value = in.bytes()
	for _, h := range in.Headers {
		key, value := h.bytes()
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(key), Value: value})
	}
	return r, nil
}

package wire

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// layout is the fields of a structure, in one version of a request, in the order of its bytes.
type layout []field

type field struct {
	kind      fieldKind
	sizeBytes int    // of a fixed field
	inner     layout // of a list's items, or of an optional structure
}

type fieldKind int8

const (
	fixedField fieldKind = iota
	stringField
	bytesField
	listField
	optionalField
	tagsField
)

// layouts makes each on first use, by key and version.
var layouts = func() (all [kmsg.MaxKey + 1]func() []layout) {
	for key := range all {
		all[key] = sync.OnceValue(func() (versions []layout) {
			request := kmsg.RequestForKey(int16(key))
			for version := int16(0); request != nil && version <= request.MaxVersion(); version++ {
				request.SetVersion(version)
				versions = append(versions, prober{request}.structure(reflect.ValueOf(request).Elem()))
			}
			return versions
		})
	}
	return all
}()

// prober learns a layout from kmsg, which publishes none: it changes one field at a time and watches the encoding.
// A field of another version changes nothing, and a tagged one adds its tag.
type prober struct{ request kmsg.Request }

// growth is how many bytes a value adds in place of v, or -1 if it changes none.
func (p prober) growth(v, value reflect.Value) int {
	before, old := p.request.AppendTo(nil), reflect.ValueOf(v.Interface())
	v.Set(value)
	defer v.Set(old)
	if after := p.request.AppendTo(nil); !bytes.Equal(before, after) {
		return len(after) - len(before)
	}
	return -1
}

func (p prober) structure(v reflect.Value) (l layout) {
	for description, value := range v.Fields() {
		if description.Name != "Version" || v.Addr().Interface() != p.request {
			l = append(l, p.describe(value)...)
		}
	}
	return l
}

func (p prober) describe(v reflect.Value) layout {
	only := func(f field, value any, growthBytes int) layout {
		if p.growth(v, reflect.ValueOf(value).Convert(v.Type())) != growthBytes {
			return nil
		}
		return layout{f}
	}
	switch old := v.Interface().(type) {
	case string:
		return only(field{kind: stringField}, old+"x", 1)
	case *string:
		return only(field{kind: stringField}, new("x"), 1)
	case []byte:
		return only(field{kind: bytesField}, []byte("x"), 1)
	case bool:
		return only(field{sizeBytes: 1}, !old, 0)
	case [16]byte:
		return only(field{sizeBytes: len(old)}, [16]byte{1}, 0)
	case kmsg.Tags:
		old.Set(100, nil)
		return only(field{kind: tagsField}, old, 2)
	}
	switch v.Kind() {
	case reflect.Struct:
		return p.structure(v)
	case reflect.Pointer:
		return p.nest(optionalField, v, reflect.New(v.Type().Elem()), reflect.Value.Elem)
	case reflect.Slice:
		return p.nest(listField, v, reflect.MakeSlice(v.Type(), 1, 1), func(list reflect.Value) reflect.Value { return list.Index(0) })
	default:
		return only(field{sizeBytes: int(v.Type().Size())}, 77, 0) // no field's default
	}
}

// nest describes the item of a holder, which it puts in the place of v.
func (p prober) nest(kind fieldKind, v, holder reflect.Value, itemOf func(reflect.Value) reflect.Value) layout {
	if item, ok := itemOf(holder).Addr().Interface().(interface{ Default() }); ok {
		item.Default() // or its tagged fields would show from the start
	}
	if p.growth(v, holder) < 0 {
		return nil
	}
	v.Set(holder)
	defer v.SetZero()
	return layout{{kind: kind, inner: p.describe(itemOf(holder))}}
}

// entryCounter walks a request's body without allocating.
type entryCounter struct {
	kbin.Reader
	flexible       bool
	entries, limit int
}

// countEntries counts the items of every list in a request, and its tagged fields. It stops once it is past limit.
// A list counts as long as it claims to be, since kmsg makes room for it before reading it.
func countEntries(h *Header, body []byte, limit int) int {
	if h.Key < 0 || int(h.Key) >= len(layouts) || h.Version < 0 || int(h.Version) >= len(layouts[h.Key]()) {
		return 0
	}
	c := entryCounter{Reader: kbin.Reader{Src: body}, flexible: h.Flexible(), limit: limit}
	c.walk(layouts[h.Key]()[h.Version])
	return c.entries
}

func (c *entryCounter) going() bool { return c.Ok() && c.entries <= c.limit }

func (c *entryCounter) walk(l layout) {
	for i := range l {
		switch f := &l[i]; f.kind {
		case fixedField:
			c.Span(f.sizeBytes)
		case stringField, bytesField:
			c.Span(c.length(f.kind))
		case listField:
			items := min(c.length(f.kind), len(c.Src))
			for c.entries += items; items > 0 && c.going(); items-- {
				c.walk(f.inner)
			}
		case optionalField:
			if c.Int8() != -1 {
				c.walk(f.inner)
			}
		case tagsField:
			for tags := c.Uvarint(); tags > 0 && c.going(); tags-- {
				c.Uvarint()
				// Even one tag takes a map, and its value may hold more of them.
				c.entries += 2 + len(c.Span(int(c.Uvarint())))/8
			}
		}
	}
}

// length counts null as 0.
func (c *entryCounter) length(kind fieldKind) int {
	switch {
	case c.flexible:
		return max(int(c.Uvarint())-1, 0)
	case kind == stringField:
		return max(int(c.Int16()), 0)
	default:
		return max(int(c.Int32()), 0)
	}
}

package differential_test

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// node is a message, or part of one, without what is bound to differ between two brokers.
type node struct {
	// value is that of a field, or for a list without items, whether it is null.
	value    string
	children map[string]*node // ".Field" of a structure, or "[identity]" of a list's item
}

func (n *node) String() string {
	if n == nil {
		return "absent"
	}
	if n.children == nil {
		return n.value
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if text := n.children[name].String(); !slices.Contains([]string{"{}", "null", `""`, "false", "NONE"}, text) {
			parts = append(parts, strings.TrimPrefix(name, ".")+"="+text)
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// failed reports whether the message holds any error, or never came.
func (n *node) failed() bool { return n.value == hangsUp || n.holdsOutcome(false) }

func (n *node) holdsOutcome(success bool) bool {
	for name, child := range n.children {
		if child.holdsOutcome(success) || strings.HasSuffix(name, "ErrorCode") && (child.value == "NONE") == success {
			return true
		}
	}
	return false
}

const hangsUp = "hangs up"

var (
	// unlike is the fields that hold free text, or facts of one machine.
	unlike = []string{"Version", "UnknownTags", "ErrorMessage", "Documentation", "Port", "ClusterID", "Dir", "TotalBytes", "UsableBytes"}
	// identifying is the fields by which the items of two lists are paired, whatever their order.
	identifying = []string{
		"Topic", "TopicID", "Partition", "Group", "Name", "Key", "MemberID", "ResourceType", "ResourceName", "ResourcePatternType", "ApiKey",
		"User", "TransactionalID", "ProducerID", "FirstOffset", "Entity", "Type", "Mechanism", "Principal", "Host", "Operation", "PermissionType",
	}
	episodeName = regexp.MustCompile(`\be\d+-`)
)

func (w *world) tree(message any) *node { return w.nodeOf("", reflect.ValueOf(message)) }

func (w *world) nodeOf(field string, v reflect.Value) *node {
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return &node{value: "null"}
	case v.Kind() == reflect.Pointer:
		return w.nodeOf(field, v.Elem())
	case v.Kind() == reflect.Struct:
		return w.structOf(v)
	case field == "MemberAssignment" && v.Len() > 0:
		var assignment kmsg.ConsumerMemberAssignment
		if assignment.ReadFrom(v.Bytes()) == nil {
			return &node{value: fmt.Sprint("v", assignment.Version, w.tree(assignment))}
		}
	case field == "ConfigSynonyms":
		return &node{value: fmt.Sprint(w.inOrder(v))}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		return w.listOf(field, v)
	case field == "RecordBatches" || field == "Records":
		return w.batchesOf(v.Bytes())
	}
	return &node{value: w.textOf(field, v.Interface())}
}

func (w *world) structOf(v reflect.Value) *node {
	n := &node{children: map[string]*node{}}
	for i := range v.NumField() {
		if name := v.Type().Field(i).Name; !slices.Contains(unlike, name) {
			n.children["."+name] = w.nodeOf(name, v.Field(i))
		}
	}
	// Beside an error, Kafka's lists are null or empty by where the error arose.
	if code := n.children[".ErrorCode"]; code != nil && code.value != "NONE" {
		for _, list := range []string{".AbortedTransactions", ".Configs"} {
			delete(n.children, list)
		}
	}
	return n
}

func (w *world) inOrder(items reflect.Value) (nodes []*node) {
	for i := range items.Len() {
		nodes = append(nodes, w.nodeOf("", items.Index(i)))
	}
	return nodes
}

func newList(items reflect.Value) *node {
	list := &node{children: map[string]*node{}}
	if items.IsNil() {
		list.value = "null"
	} else if items.Len() == 0 {
		list.value = "empty"
	}
	return list
}

// listOf leaves out what belongs to other episodes.
func (w *world) listOf(field string, items reflect.Value) *node {
	list := newList(items)
	for _, item := range w.inOrder(items) {
		if owner := episodeName.FindString(item.identity()); owner == "" || owner == w.prefix || field == "Entity" {
			list.add(item, field == "Topics")
		}
	}
	return list
}

func (n *node) identity() string {
	var parts []string
	for _, field := range identifying {
		part := n.children["."+field]
		if part != nil && part.value != `""` && part.value != "null" && (field != "TopicID" || len(parts) == 0) {
			parts = append(parts, strings.Trim(part.String(), `"`))
		}
	}
	return strings.Join(parts, " ")
}

// add joins the entries of one topic, over which a broker may spread the partitions as it likes.
func (n *node) add(item *node, isTopic bool) {
	identity := item.identity()
	if first, partitions := n.children["["+identity+"]"], item.children[".Partitions"]; isTopic && first != nil && partitions != nil && len(partitions.children) > 0 {
		for _, name := range slices.Sorted(maps.Keys(partitions.children)) {
			first.children[".Partitions"].add(partitions.children[name], false)
		}
		return
	}
	for n.children["["+identity+"]"] != nil {
		identity += "+"
	}
	n.children["["+identity+"]"] = item
}

func (w *world) textOf(field string, value any) string {
	switch v := value.(type) {
	case int16:
		if strings.HasSuffix(field, "ErrorCode") && v != 0 {
			return kerr.TypedErrorForCode(v).Message
		} else if strings.HasSuffix(field, "ErrorCode") {
			return "NONE"
		}
	case [16]byte:
		if v == [16]byte{} {
			return "null"
		}
		return cmp.Or(w.aliases[fmt.Sprint(v)], "unknown id")
	case int64:
		switch {
		case field == "ProducerID" && v >= 0:
			return cmp.Or(w.aliases[fmt.Sprint("producer", v)], "unknown producer")
		case strings.Contains(field, "Time") && v >= startMs:
			return "now"
		case strings.Contains(field, "Time") && v >= pastMs:
			return fmt.Sprint("past+", v-pastMs)
		}
	case int32:
		if field == "SessionID" && v != 0 {
			return "a session"
		}
	case string:
		return cmp.Or(w.aliases["member"+v], fmt.Sprintf("%q", v))
	case []byte:
		return fmt.Sprintf("%q", v)
	case []int32:
		return fmt.Sprint(slices.Sorted(slices.Values(v)))
	case []int64:
		if field == "ProducerIDFilters" && len(v) == 1 {
			return w.textOf("ProducerID", v[0])
		}
	case []string:
		return fmt.Sprintf("%q", slices.Sorted(slices.Values(v)))
	}
	return fmt.Sprint(value)
}

var decompressor = kgo.DefaultDecompressor()

// wholeBatches leaves out a batch that is cut short, as clients do.
func wholeBatches(data []byte) (batches []kmsg.RecordBatch) {
	for {
		var b kmsg.RecordBatch
		if b.ReadFrom(data) != nil {
			return batches
		}
		batches, data = append(batches, b), data[12+b.Length:]
	}
}

func (w *world) batchesOf(data []byte) *node {
	list := newList(reflect.ValueOf(data))
	for _, b := range wholeBatches(data) {
		// Two compressors give different bytes for the same records.
		if plain, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits)); err == nil {
			b.Records = plain
		}
		list.children[fmt.Sprintf("[%d]", b.FirstOffset)] = &node{value: fmt.Sprintf("(%d records %08x, attributes %#x, epoch %d, %s/%d/%d, until %s)",
			b.NumRecords, crc32.ChecksumIEEE(b.Records), b.Attributes, b.PartitionLeaderEpoch,
			w.textOf("ProducerID", b.ProducerID), b.ProducerEpoch, b.FirstSequence, w.textOf("Time", b.MaxTimestamp))}
	}
	return list
}

// difference is one place where two answers disagree.
type difference struct{ path, kafka, firn string }

func (d difference) String() string { return fmt.Sprintf("%s: %s -> %s", d.path, d.kafka, d.firn) }

func (d difference) isOutcome() bool {
	return strings.HasSuffix(d.path, "ErrorCode") || !strings.Contains(d.path, ".")
}

var itemIdentity = regexp.MustCompile(`\[.*?\]+(\.|$)`)

// kind is the same for differences that are likely to have one cause.
func (d difference) kind() string {
	path := itemIdentity.ReplaceAllString(d.path, "[].")
	if _, config, found := strings.Cut(d.path, ".Configs["); found {
		return path + config
	}
	if strings.HasSuffix(d.path, "ErrorCode") {
		return path + d.kafka + d.firn
	}
	return path
}

func differences(path string, kafka, firn *node) (found []difference) {
	if kafka == nil || firn == nil || kafka.children == nil || firn.children == nil {
		if kafka.String() != firn.String() {
			found = append(found, difference{path, kafka.String(), firn.String()})
		}
		return found
	}
	if kafka.value != "" && firn.value != "" && kafka.value != firn.value {
		return []difference{{path, kafka.value, firn.value}}
	}
	// The other fields follow from the outcome.
	if found = differences(path+".ErrorCode", kafka.children[".ErrorCode"], firn.children[".ErrorCode"]); found != nil {
		return found
	}
	both := maps.Clone(kafka.children)
	maps.Copy(both, firn.children)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		found = append(found, differences(path+name, kafka.children[name], firn.children[name])...)
	}
	return found
}

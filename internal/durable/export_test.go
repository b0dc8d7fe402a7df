package durable

// WriteJSONTo is WriteJSON on another file system.
var WriteJSONTo = writeJSON

// Seal ends content with its checksum.
func Seal(content []byte) []byte {
	return append(content[:len(content):len(content)], trailer(content)...)
}

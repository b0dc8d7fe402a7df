package auth

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"slices"
	"strings"
)

// keywords are the attributes that RFC 2253, and so Kafka, writes by name. Go's own list differs.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is one step of a name. Its suffix tells asn1 that it is a set.
type attributeSET []attribute

// CertificateUser is the subject of a verified client certificate, as RFC 2253 writes it, or Anonymous.
func CertificateUser(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return Anonymous
	}
	// The parsed Subject would reorder the attributes.
	var subject []attributeSET
	if _, err := asn1.Unmarshal(state.VerifiedChains[0][0].RawSubject, &subject); err != nil || len(subject) == 0 {
		return Anonymous
	}
	var steps []string
	for _, set := range slices.Backward(subject) {
		var parts []string
		for _, a := range set {
			parts = append(parts, a.String())
		}
		steps = append(steps, strings.Join(parts, "+"))
	}
	return strings.Join(steps, ",")
}

func (a attribute) String() string {
	var text string
	keyword := keywords[a.Type.String()]
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); err != nil || keyword == "" {
		return fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes)
	}
	// pkix escapes the text as Java does, but for these two characters.
	escaped := strings.TrimPrefix(pkix.Name{CommonName: text}.String(), "CN=")
	escaped = strings.NewReplacer(`\\`, `\\`, `\#`, `\#`, "#", `\#`, "=", `\=`).Replace(escaped)
	return keyword + "=" + escaped
}

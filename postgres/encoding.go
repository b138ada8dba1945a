package postgres

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// PostgreSQL's text type cannot store NUL or invalid UTF-8. All other text is stored unchanged.

// Session names may contain NUL. This escaping preserves their sort order, which listings depend on.
var (
	sessionEscaper   = strings.NewReplacer("\x00", "\x01\x01", "\x01", "\x01\x02")
	sessionUnescaper = strings.NewReplacer("\x01\x01", "\x00", "\x01\x02", "\x01")
)

// base64Prefix precedes a value that is stored as base64. No JSON starts with it, so only a corrupt event is stored that way.
const base64Prefix = "\x01"

func encodeText(data []byte) string {
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 && !bytes.HasPrefix(data, []byte(base64Prefix)) {
		return string(data)
	}
	return base64Prefix + base64.StdEncoding.EncodeToString(data)
}

func decodeText(text []byte) []byte {
	if encoded, hasPrefix := bytes.CutPrefix(text, []byte(base64Prefix)); hasPrefix {
		if data, err := base64.StdEncoding.AppendDecode(nil, encoded); err == nil {
			return data
		}
	}
	return bytes.Clone(text)
}

package schema

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

const del = 0x7f

// EscapeToASCII rewrites the JSON in buffer as printable ASCII, so that it is unaffected by a reader's
// code page or line separators, and contains no terminal control characters.
func EscapeToASCII(buffer *bytes.Buffer) {
	prefixLength := countPrintablePrefix(buffer.Bytes())
	if prefixLength == buffer.Len() {
		return
	}
	// The escaped text is built in the buffer's spare capacity, and then copied over the original.
	buffer.Grow(3 * (buffer.Len() - prefixLength))
	out := buffer.AvailableBuffer()
	for text := buffer.Bytes()[prefixLength:]; len(text) > 0; {
		lead := text[0]
		if lead < del {
			out, text = append(out, lead), text[1:]
			// Skip the scan for a single ASCII byte, such as a space between two non-ASCII words.
			if len(text) > 1 && text[0]|text[1] < del {
				runLength := countPrintablePrefix(text)
				out, text = append(out, text[:runLength]...), text[runLength:]
			}
			continue
		}
		// Fast path for three-byte sequences, which cover most scripts. The encoder has already validated them.
		if lead&0xf0 == 0xe0 && len(text) >= 3 {
			out, text = appendEscape(out, rune(lead&0xf)<<12|rune(text[1]&0x3f)<<6|rune(text[2]&0x3f)), text[3:]
			continue
		}
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		if r > 0xffff {
			var high rune
			high, r = utf16.EncodeRune(r)
			out = appendEscape(out, high)
		}
		out = appendEscape(out, r)
	}
	buffer.Truncate(prefixLength)
	buffer.Write(out)
}

func appendEscape(out []byte, unit rune) []byte {
	const digits = "0123456789abcdef"
	return append(out, '\\', 'u', digits[unit>>12&15], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
}

// countPrintablePrefix returns the number of leading bytes below DEL. It tests eight bytes at a time.
func countPrintablePrefix(text []byte) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	rest := text
	for ; len(rest) >= 8; rest = rest[8:] {
		if word := binary.LittleEndian.Uint64(rest); (word|(word+ones))&highBits != 0 {
			break
		}
	}
	for len(rest) > 0 && rest[0] < del {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}

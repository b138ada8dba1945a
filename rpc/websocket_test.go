package rpc

import (
	"bufio"
	"strings"
	"testing"
)

func TestIsMessageBuffered_RequiresCompleteDataFrame(t *testing.T) {
	const maskingKey = "mask"
	for name, testCase := range map[string]struct {
		frame    string
		expected bool
	}{
		"empty":         {"\x81\x80" + maskingKey, true},
		"7-bit length":  {"\x81\xfd" + maskingKey + strings.Repeat("x", 125), true},
		"16-bit length": {"\x82\xfe\x01\x00" + maskingKey + strings.Repeat("x", 256), true},
		"64-bit length": {"\x81\xff" + strings.Repeat("x", 256), false},
		"fragment":      {"\x01\x81" + maskingKey + "x", false},
		"ping":          {"\x89\x80" + maskingKey, false},
	} {
		for length := range len(testCase.frame) + 1 {
			in := bufio.NewReader(strings.NewReader(testCase.frame[:length]))
			_, _ = in.Peek(length)
			expected := testCase.expected && length == len(testCase.frame)
			if actual := isMessageBuffered(in); actual != expected {
				t.Errorf("%s, first %d bytes: got %t, expected %t", name, length, actual, expected)
			}
		}
	}
}

package goalsidecar

import (
	"strings"
	"testing"
)

// Creating a dialer opens no connection, so none of these addresses is contacted.
func TestNewDialer_RejectsAddressThatExposesToken(t *testing.T) {
	for address, expected := range map[string]string{
		"ws://localhost:7400":            "",
		"ws://127.0.0.2:7400":            "",
		"ws://[::1]:7400":                "",
		"wss://goals.invalid":            "",
		"ws://goals.invalid":             "requires TLS",
		"ws://127.0.0.1.invalid":         "requires TLS",
		"ws://0.0.0.0:7400":              "requires TLS",
		"wss://u:secret@goals.invalid":   "must not contain credentials",
		"wss://goals.invalid?key=secret": "must not contain credentials",
		"wss://u:secret@[":               "must be",
		"http://localhost":               "must be",
	} {
		got := ""
		if _, err := new(ConnectOptions).newDialer(address); err != nil {
			got = err.Error()
		}
		if (got == "") != (expected == "") || !strings.Contains(got, expected) || strings.Contains(got, "secret") {
			t.Errorf("%s: got %q, expected %q", address, got, expected)
		}
	}
}

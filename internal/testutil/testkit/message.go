package testkit

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"testing"
)

// applicationErrorCode is the JSON-RPC code of every error that has a GOAL_ code in its data.
const applicationErrorCode = -32000

// EncodeRequest returns an encoded JSON-RPC request with id 1.
func EncodeRequest(method string, params M) []byte {
	return Must(json.Marshal(M{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

func checkASCII(t testing.TB, text []byte) {
	t.Helper()
	if i := bytes.IndexFunc(text, func(r rune) bool { return r > '~' }); i >= 0 {
		t.Errorf("output is not ASCII at %.50q", text[i:])
	}
}

// checkMessage parses a message from the server, and validates it against the schema.
// For a response, calledMethod is the method of the request, or "" if that is unknown.
func checkMessage(t testing.TB, calledMethod string, text []byte) Object {
	t.Helper()
	message := Parse(t, string(text))
	members, _ := message.value.(map[string]any)
	notifiedMethod, isNotification := members["method"].(string)
	result, hasResult := members["result"]

	resultShape := shape{getProtocolSchemas().results[calledMethod]}
	if calledMethod == "" {
		resultShape = slices.Collect(maps.Values(getProtocolSchemas().results))
	}
	paramsShape := shape{getProtocolSchemas().notifications[notifiedMethod]}
	message.shape = newMessageShape(resultShape, paramsShape)

	switch {
	case isNotification:
		validateValue(t, getProtocolSchemas().notifications, notifiedMethod, members["params"])
	case hasResult && calledMethod != "":
		validateValue(t, getProtocolSchemas().results, calledMethod, result)
	case message.Number("error.code") == applicationErrorCode:
		validateValue(t, getProtocolSchemas().types, "ErrorData", message.At("error.data"))
	}
	return message
}

package rpc

import (
	"bytes"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

// encodeResponse replaces the contents of buffer with the response to r.
func encodeResponse(buffer *bytes.Buffer, r *request) {
	buffer.Reset()
	buffer.WriteString(`{"jsonrpc":"2.0","id":`)
	buffer.Write(r.id)
	prefixLength, err := buffer.Len(), r.Err
	if err == nil {
		buffer.WriteString(`,"result":`)
		err = json.MarshalWrite(buffer, r.Result)
	}
	if err != nil {
		buffer.Truncate(prefixLength)
		buffer.WriteString(`,"error":`)
		// The message may contain a path that is not valid UTF-8. No other failure is possible.
		_ = json.MarshalWrite(buffer, newErrorObject(err), jsontext.AllowInvalidUTF8(true))
	}
	buffer.WriteByte('}')
}

func encodeNotification(buffer *bytes.Buffer, method string, params any) error {
	buffer.Reset()
	buffer.WriteString(`{"jsonrpc":"2.0","method":"`)
	buffer.WriteString(method)
	buffer.WriteString(`","params":`)
	err := json.MarshalWrite(buffer, params)
	buffer.WriteByte('}')
	return err
}

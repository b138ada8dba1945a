package methods

import (
	"bytes"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Decode decodes the params of a call. raw is a JSON object, an array or null, or is nil if params was omitted.
func (descriptor *Descriptor) Decode(raw jsontext.Value) (schema.Params, error) {
	params := descriptor.NewParams()
	if _, ignored := params.(*schema.Ignored); ignored || raw == nil {
		return params, nil
	}
	if raw[0] == '[' {
		// Some encoders, such as Lua's, write an empty table as an array.
		if len(bytes.TrimSpace(raw[1:len(raw)-1])) == 0 {
			return params, nil
		}
		return nil, core.Errorf(core.InvalidParams, "params must be given by name, in an object")
	}
	err := core.Decode(raw, params)
	if err == nil {
		return params, nil
	}
	if _, isTool := params.(*schema.CallToolParams); isTool {
		if tool := decodeToolCallWithInvalidArguments(raw); tool != nil {
			return tool, nil
		}
	}
	return nil, core.Errorf(core.InvalidParams, "%v", err)
}

// decodeToolCallWithInvalidArguments returns the params if only their arguments member is invalid, and otherwise nil.
// Invalid arguments are reported to the model in the tool result, not to the host as an error.
func decodeToolCallWithInvalidArguments(raw jsontext.Value) *schema.CallToolParams {
	var members map[string]jsontext.Value
	if json.Unmarshal(raw, &members, core.LenientJSON) != nil {
		return nil
	}
	arguments := members["arguments"]
	if arguments == nil || arguments.IsValid() {
		return nil
	}
	delete(members, "arguments")
	rest, err := json.Marshal(members)
	params := new(schema.CallToolParams)
	if err != nil || core.Decode(rest, params) != nil {
		return nil
	}
	params.Arguments = arguments
	return params
}

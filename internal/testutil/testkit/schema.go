package testkit

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// protocolSchemas holds the compiled schemas of the OpenRPC document.
type protocolSchemas struct {
	// types are the document's named schemas, such as GoalView.
	types map[string]*jsonschema.Schema
	// results and notifications map a method name to the schema of its result or params.
	results, notifications map[string]*jsonschema.Schema
}

var getProtocolSchemas = sync.OnceValue(func() protocolSchemas {
	document := Must(jsonschema.UnmarshalJSON(strings.NewReader(schema.OpenRPC))).(map[string]any)
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("openrpc.json", document); err != nil {
		panic(err)
	}
	byMethod := func(list, schemaPath string) map[string]*jsonschema.Schema {
		compiled := map[string]*jsonschema.Schema{}
		for i, method := range document[list].([]any) {
			name := method.(map[string]any)["name"].(string)
			compiled[name] = compiler.MustCompile(fmt.Sprintf("openrpc.json#/%s/%d/%s", list, i, schemaPath))
		}
		return compiled
	}
	types := map[string]*jsonschema.Schema{}
	for name := range document["components"].(map[string]any)["schemas"].(map[string]any) {
		types[name] = compiler.MustCompile("openrpc.json#/components/schemas/" + name)
	}
	return protocolSchemas{types, byMethod("methods", "result/schema"), byMethod("x-notifications", "x-params")}
})

// shape defines the paths that a value may have: those that any of its schemas declares. An empty shape declares none.
type shape []*jsonschema.Schema

// getMember returns the shape of an object's member or an array's element. It is empty if no schema declares the key.
func (s shape) getMember(key string) shape {
	var found shape
	for _, candidate := range s {
		if candidate == nil {
			continue
		}
		if property, ok := candidate.Properties[key]; ok {
			found = append(found, property)
		}
		if _, err := strconv.Atoi(key); err == nil && candidate.Items2020 != nil {
			found = append(found, candidate.Items2020)
		}
		for _, alternatives := range []shape{{candidate.Ref}, candidate.OneOf, candidate.AnyOf, candidate.AllOf} {
			found = append(found, alternatives.getMember(key)...)
		}
	}
	return found
}

// newMessageShape describes a JSON-RPC message whose result or params have the given shapes.
func newMessageShape(result, params shape) shape {
	type members = map[string]*jsonschema.Schema
	errorObject := &jsonschema.Schema{Properties: members{"code": {}, "message": {}, "data": getProtocolSchemas().types["ErrorData"]}}
	return shape{{Properties: members{
		"jsonrpc": {}, "id": {}, "method": {}, "params": {AnyOf: params}, "result": {AnyOf: result}, "error": errorObject,
	}}}
}

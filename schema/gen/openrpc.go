package main

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/goccy/go-json/jsontext"
	"github.com/invopop/jsonschema"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	module          = "github.com/goal-sidecar/goal-sidecar"
	schemaRefPrefix = "#/components/schemas/"
)

type object = map[string]any

type generator struct {
	reflector jsonschema.Reflector
	schemas   jsonschema.Definitions
	enums     map[reflect.Type]bool
}

func generateOpenRPC() ([]byte, error) {
	g := &generator{schemas: jsonschema.Definitions{}, enums: map[reflect.Type]bool{}}
	g.reflector = jsonschema.Reflector{Anonymous: true, Mapper: g.mapSpecialType}
	for _, dir := range []string{"core", "schema"} {
		if err := g.reflector.AddGoComments(module, dir, jsonschema.WithFullComment()); err != nil {
			return nil, err
		}
	}
	addEnum(g, core.Phases)
	addEnum(g, core.Operations)
	addEnum(g, core.Completions)
	addEnum(g, core.Actors)
	addEnum(g, core.Codes)
	addEnum(g, core.Outcomes)
	addEnum(g, schema.DriverStates)
	addEnum(g, schema.TranscriptKinds)
	addEnum(g, schema.RunReasons)
	addEnum(g, schema.StopReasons)
	addEnum(g, schema.Orders)
	addEnum(g, schema.RoundRefusals)
	addEnum(g, []schema.Activation{schema.Armed, schema.Disarmed})

	var calls, notifications []object
	for _, m := range methods.ListDescriptors() {
		method := object{"name": m.Name, "summary": m.Summary, "paramStructure": "by-name", "params": []object{}}
		method["result"] = object{"name": "result", "schema": g.registerType(m.Result)}
		if params := m.NewParams(); !m.IgnoresParams() {
			method["x-params"] = g.registerType(params)
			method["params"] = g.listParamDescriptors(params)
			method["errors"] = []object{{"$ref": "#/components/errors/Refusal"}}
		}
		calls = append(calls, method)
	}
	for _, n := range schema.Notifications {
		notifications = append(notifications, object{"name": n.Name, "summary": n.Summary, "x-params": g.registerType(n.Params)})
	}
	var callbacks []object
	for _, m := range schema.HostMethods {
		result := object{"name": "result", "schema": g.registerType(m.Result)}
		callbacks = append(callbacks, object{"name": m.Name, "summary": m.Summary, "x-params": g.registerType(m.Params), "result": result})
	}
	g.registerType((*schema.ErrorData)(nil))
	// Only the CLI omits activation, because it has no connection whose activation it could report.
	g.schemas["GoalView"].Required = append(g.schemas["GoalView"].Required, "activation")
	exhausted := g.schemas["GoalView"].Properties.Value("exhausted")
	for _, kind := range core.SpendKinds {
		exhausted.Enum = append(exhausted.Enum, kind.Code)
	}
	g.schemas["GoalRef"].AdditionalProperties = nil

	document, err := json.MarshalIndent(object{
		"openrpc": "1.3.2",
		"info":    object{"title": schema.Name, "version": schema.Version, "license": object{"name": "MIT"}},
		"methods": calls, "x-notifications": notifications, "x-callbacks": callbacks,
		"components": object{
			"schemas": g.schemas,
			"errors":  object{"Refusal": object{"code": -32000, "message": "The call was rejected; data is an ErrorData."}},
		},
	}, "", "  ")
	return append(bytes.ReplaceAll(document, []byte("#/$defs/"), []byte(schemaRefPrefix)), '\n'), err
}

func addEnum[T ~string](g *generator, values []T) {
	t := reflect.TypeFor[T]()
	enum := &jsonschema.Schema{Type: "string", Description: g.reflector.CommentMap[t.PkgPath()+"."+t.Name()]}
	for _, value := range values {
		enum.Enum = append(enum.Enum, value)
	}
	g.schemas[t.Name()], g.enums[t] = enum, true
}

func (g *generator) mapSpecialType(t reflect.Type) *jsonschema.Schema {
	switch {
	case t.Kind() == reflect.Pointer:
		return g.registerType(reflect.Zero(t).Interface())
	case g.enums[t]:
		return &jsonschema.Schema{Ref: schemaRefPrefix + t.Name()}
	case t == reflect.TypeFor[jsontext.Value]():
		return &jsonschema.Schema{}
	}
	return nil
}

// registerType adds the type of value to the components, and returns a schema that refers to it.
func (g *generator) registerType(value any) *jsonschema.Schema {
	switch value.(type) {
	case *schema.Null:
		return &jsonschema.Schema{Type: "null"}
	case *schema.Document:
		return &jsonschema.Schema{Type: "object"}
	}
	described := g.reflector.Reflect(value)
	for name, definition := range described.Definitions {
		definition.Description = strings.ReplaceAll(definition.Description, "\n", " ")
		g.schemas[name] = definition
	}
	return &jsonschema.Schema{Ref: described.Ref, Type: described.Type}
}

// listParamDescriptors returns one OpenRPC content descriptor for each member of params.
func (g *generator) listParamDescriptors(params schema.Params) []object {
	described := g.schemas[reflect.TypeOf(params).Elem().Name()]
	members := []object{}
	for name, member := range described.Properties.FromOldest() {
		members = append(members, object{"name": name, "required": slices.Contains(described.Required, name), "schema": member})
	}
	// OpenRPC requires the required params to come first.
	slices.SortStableFunc(members, func(a, b object) int {
		rank := map[any]int{true: 0, false: 1}
		return rank[a["required"]] - rank[b["required"]]
	})
	return members
}

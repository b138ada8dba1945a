package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

const generatedNotice = "Generated from schema/openrpc.json by go generate ./schema. Do not edit."

// apiSpec is the subset of the OpenRPC document from which the clients' types are generated.
type apiSpec struct {
	Methods []struct {
		Name   string             `json:"name"`
		Params *jsonschema.Schema `json:"x-params"`
		Result struct {
			Schema *jsonschema.Schema `json:"schema"`
		} `json:"result"`
	} `json:"methods"`
	Components struct {
		Schemas jsonschema.Definitions `json:"schemas"`
	} `json:"components"`
}

func (a *apiSpec) listSchemaNames() []string { return slices.Sorted(maps.Keys(a.Components.Schemas)) }

// listMethodsWithRequestID returns the methods whose params have a requestId, which a client can therefore retry idempotently.
func (a *apiSpec) listMethodsWithRequestID() []string {
	var names []string
	for _, method := range a.Methods {
		if a.takesRequestID(method.Params) {
			names = append(names, method.Name)
		}
	}
	return names
}

// language describes the type syntax of one target language.
type language struct {
	scalars     map[string]string
	formatList  func(item string) string
	formatUnion func(literals []string) string
}

func (l *language) formatType(s *jsonschema.Schema) string {
	switch {
	case s.Ref != "":
		return strings.TrimPrefix(s.Ref, schemaRefPrefix)
	case s.OneOf != nil:
		return l.formatType(s.OneOf[0]) + " | " + l.formatType(s.OneOf[1])
	case s.Enum != nil:
		literals := make([]string, len(s.Enum))
		for i, value := range s.Enum {
			literal, _ := json.Marshal(value) // value was decoded from JSON, so this cannot fail.
			literals[i] = string(literal)
		}
		return l.formatUnion(literals)
	case s.Items != nil:
		return l.formatList(l.formatType(s.Items))
	}
	return l.scalars[s.Type]
}

func getDescription(s *jsonschema.Schema) string {
	if s.OneOf != nil {
		s = s.OneOf[0]
	}
	return strings.ReplaceAll(s.Description, "\n", " ")
}

package main

import (
	"bytes"
	"fmt"
	"go/format"
	"strings"

	"github.com/invopop/jsonschema"
)

// generateGo returns the Go client's variable for each method and its sentinel error for each error code.
// The client uses the types of package schema, so no types are generated.
func (a *apiSpec) generateGo() []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "// Code generated from schema/openrpc.json by go generate ./schema. DO NOT EDIT.\n\n")
	fmt.Fprintf(&out, "package goalsidecar\n\nimport %q\n\n", module+"/schema")

	fmt.Fprintf(&out, "// The methods of the protocol, for [Call].\nvar (\n")
	for _, method := range a.Methods {
		name := "Method" + upperFirst(method.Name[strings.LastIndex(method.Name, ".")+1:])
		params := formatGoType(method.Params)
		fmt.Fprintf(&out, "// %s is %s.\n", name, method.Name)
		fmt.Fprintf(&out, "%s = Method[%s, %s]{\nname: %q,\n", name, params, formatGoType(method.Result.Schema), method.Name)
		if a.takesRequestID(method.Params) {
			fmt.Fprintf(&out, "write: func(p *%s) *schema.Write { return &p.Write },\n", params)
		}
		fmt.Fprintf(&out, "}\n")
	}

	fmt.Fprintf(&out, ")\n\n// The sentinel errors of rejected calls, for errors.Is. To read the error's goal, use errors.As with a [GoalError].\nvar (\n")
	for _, code := range a.Components.Schemas["Code"].Enum {
		name := "Err"
		for word := range strings.SplitSeq(strings.TrimPrefix(fmt.Sprint(code), "GOAL_"), "_") {
			name += upperFirst(strings.ToLower(word))
		}
		fmt.Fprintf(&out, "%s error = &GoalError{Code: %q}\n", name, code)
	}
	fmt.Fprintf(&out, ")\n")

	formatted, err := format.Source(out.Bytes())
	if err != nil {
		return out.Bytes() // The compiler will report the syntax error.
	}
	return formatted
}

// formatGoType returns the Go type of a method's params or result. Ignored params and a null result are empty structs.
func formatGoType(s *jsonschema.Schema) string {
	switch {
	case s == nil || s.Type == "null":
		return "struct{}"
	case s.Ref != "":
		return "schema." + strings.TrimPrefix(s.Ref, schemaRefPrefix)
	}
	return "map[string]any"
}

func (a *apiSpec) takesRequestID(params *jsonschema.Schema) bool {
	if params == nil {
		return false
	}
	_, ok := a.Components.Schemas[strings.TrimPrefix(params.Ref, schemaRefPrefix)].Properties.Get("requestId")
	return ok
}

func upperFirst(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

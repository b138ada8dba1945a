package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

var typeScript = language{
	scalars: map[string]string{
		"string": "string", "integer": "number", "boolean": "boolean", "null": "null", "object": "Record<string, unknown>", "": "unknown",
	},
	formatList:  func(item string) string { return item + "[]" },
	formatUnion: func(literals []string) string { return strings.Join(literals, " | ") },
}

func (a *apiSpec) generateTypeScript() []byte {
	out := fmt.Appendf(nil, "// %s\n", generatedNotice)
	comment := func(indent string, s *jsonschema.Schema) {
		if text := getDescription(s); text != "" {
			out = fmt.Appendf(out, "%s/** %s */\n", indent, text)
		}
	}
	for _, name := range a.listSchemaNames() {
		s := a.Components.Schemas[name]
		out = append(out, '\n')
		comment("", s)
		if s.Enum != nil {
			out = fmt.Appendf(out, "export type %s = %s\n", name, typeScript.formatType(s))
			continue
		}
		out = fmt.Appendf(out, "export interface %s {\n", name)
		for member, described := range s.Properties.FromOldest() {
			comment("  ", described)
			typeName := typeScript.formatType(described)
			if !slices.Contains(s.Required, member) {
				member += "?"
				typeName += " | undefined"
			}
			out = fmt.Appendf(out, "  %s: %s\n", member, typeName)
		}
		out = append(out, "}\n"...)
	}
	out = append(out, "\n/** The params and the result of each method. */\nexport interface Methods {\n"...)
	for _, method := range a.Methods {
		params := "object"
		if method.Params != nil {
			params = typeScript.formatType(method.Params)
		}
		out = fmt.Appendf(out, "  %q: { params: %s; result: %s }\n", method.Name, params, typeScript.formatType(method.Result.Schema))
	}
	out = append(out, "}\n\n/** The methods whose params have a requestId. */\n"...)
	out = append(out, "export const methodsWithRequestId: ReadonlySet<string> = new Set([\n"...)
	for _, name := range a.listMethodsWithRequestID() {
		out = fmt.Appendf(out, "  %q,\n", name)
	}
	return append(out, "])\n"...)
}

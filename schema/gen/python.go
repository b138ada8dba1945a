package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

// Existing generators need pydantic to map wire names to snake_case, and the client has no dependencies.
var python = language{
	scalars:     map[string]string{"string": "str", "integer": "int", "boolean": "bool", "null": "None", "object": "dict[str, Any]", "": "Any"},
	formatList:  func(item string) string { return "list[" + item + "]" },
	formatUnion: func(literals []string) string { return "Literal[" + strings.Join(literals, ", ") + "]" },
}

const pythonHeader = `"""%s"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

`

// pythonWireOnly lists the types that the client handles as plain dictionaries, or never uses. They are not public, so they get no class.
var pythonWireOnly = []string{
	"BeforeRoundReply", "Callback", "DriverReport", "HostError", "Interrupted", "RetryRequest",
	"RunEnded", "Stop", "TurnReply", "TurnRequest", "VerifyReply", "WaitRequest",
}

func (a *apiSpec) generatePython() []byte {
	out := fmt.Appendf(nil, pythonHeader, generatedNotice)
	var classes []byte
	for _, name := range a.listSchemaNames() {
		s := a.Components.Schemas[name]
		// Params get no class, because they are keyword arguments in Python.
		if s.Enum != nil {
			out = fmt.Appendf(out, "%s = %s\n", name, python.formatType(s))
		} else if !strings.HasSuffix(name, "Params") && !slices.Contains(pythonWireOnly, name) {
			classes = a.appendPythonClass(classes, name, s)
		}
	}
	out = append(out, "\n# The methods whose params have a requestId.\nMETHODS_WITH_REQUEST_ID = {\n"...)
	for _, name := range a.listMethodsWithRequestID() {
		out = fmt.Appendf(out, "    %q,\n", name)
	}
	out = append(out, "}\n"...)
	out = append(out, classes...)
	out = appendPythonTypedDict(out, "BudgetDict", a.Components.Schemas["BudgetPatch"])
	return appendPythonTypedDict(out, "GoalLimitsDict", a.Components.Schemas["GoalLimits"])
}

// appendPythonTypedDict appends the type of an option that callers may pass as a dictionary, so that a type checker finds a misspelt key.
func appendPythonTypedDict(out []byte, name string, s *jsonschema.Schema) []byte {
	out = fmt.Appendf(out, "\n\nclass %s(TypedDict, total=False):\n    \"\"\"%s\"\"\"\n\n", name, getDescription(s))
	for member, described := range s.Properties.FromOldest() {
		typeName := strings.TrimSuffix(python.formatType(described), " | None")
		if member == "budget" {
			typeName = "Budget | BudgetPatch | BudgetDict"
		}
		out = fmt.Appendf(out, "    %s: %s | None\n", toSnakeCase(member), typeName)
	}
	return out
}

var wordStartPattern = regexp.MustCompile("[A-Z]|[0-9]+")

func toSnakeCase(member string) string {
	return strings.ToLower(wordStartPattern.ReplaceAllString(member, "_$0"))
}

func (a *apiSpec) appendPythonClass(out []byte, name string, s *jsonschema.Schema) []byte {
	out = fmt.Appendf(out, "\n\n@dataclass(slots=True)\nclass %s:\n    \"\"\"%s\"\"\"\n\n", name, getDescription(s))
	var arguments []byte
	for _, required := range []bool{true, false} {
		for member, described := range s.Properties.FromOldest() {
			if slices.Contains(s.Required, member) != required {
				continue
			}
			typeName := python.formatType(described)
			value := fmt.Sprintf("wire[%q]", member)
			decoded := a.formatPythonDecoder(described, value)
			if !required {
				typeName = strings.TrimSuffix(typeName, " | None") + " | None = None"
			}
			getExpression := fmt.Sprintf("wire.get(%q)", member)
			if decoded == value && !required {
				decoded = getExpression
			} else if decoded != value && (!required || described.OneOf != nil) {
				decoded = fmt.Sprintf("None if %s is None else %s", getExpression, decoded)
			}
			out = fmt.Appendf(out, "    %s: %s\n", toSnakeCase(member), typeName)
			if text := getDescription(described); text != "" {
				out = fmt.Appendf(out, "    \"\"\"%s\"\"\"\n", text)
			}
			arguments = fmt.Appendf(arguments, "            %s,\n", decoded)
		}
	}
	return fmt.Appendf(out, "\n    @staticmethod\n    def from_wire(wire: dict[str, Any]) -> %s:\n        return %[1]s(\n%s        )\n", name, arguments)
}

// formatPythonDecoder returns an expression that converts value, which is not null, to the type of s.
func (a *apiSpec) formatPythonDecoder(s *jsonschema.Schema, value string) string {
	switch {
	case s.OneOf != nil:
		return a.formatPythonDecoder(s.OneOf[0], value)
	case s.Items != nil:
		return fmt.Sprintf("[%s for item in %s]", a.formatPythonDecoder(s.Items, "item"), value)
	case s.Ref != "" && a.Components.Schemas[python.formatType(s)].Enum == nil:
		return fmt.Sprintf("%s.from_wire(%s)", python.formatType(s), value)
	}
	return value
}

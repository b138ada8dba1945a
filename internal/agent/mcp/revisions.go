package mcp

import (
	"slices"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// statelessVersion is the revision that has no initialize handshake. Each of its requests names the version in _meta.
const statelessVersion = "2026-07-28"

// handshakeVersions lists the supported revisions that start with initialize, newest first.
var handshakeVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

const (
	versionKey      = "io.modelcontextprotocol/protocolVersion"
	capabilitiesKey = "io.modelcontextprotocol/clientCapabilities"
	serverInfoKey   = "io.modelcontextprotocol/serverInfo"

	discoverMethod         = "server/discover"
	codeUnsupportedVersion = -32022
	// cacheTTLMs is how long a client may cache the tool list, which changes only with a new release.
	cacheTTLMs = 60 * 60 * 1000
)

// handleRequest serves a request in the revision that the request itself implies, so the server keeps no state.
func (s *Server) handleRequest(method string, params jsontext.Value) (object, *jsonrpc2.Error) {
	var envelope struct {
		Version string `json:"protocolVersion"`
		Meta    object `json:"_meta"`
	}
	_ = json.Unmarshal(params, &envelope, core.LenientJSON) // Each method reports its own invalid params.
	version, hasVersion := envelope.Meta[versionKey].(string)
	switch {
	case method == "initialize":
		return s.buildInitializeResult(envelope.Version), nil
	case method == discoverMethod || hasVersion && !slices.Contains(handshakeVersions, version):
		if failure := validateStatelessMeta(envelope.Meta); failure != nil {
			return nil, failure
		}
		return s.handleStatelessRequest(method, params)
	case method == "ping":
		return object{}, nil
	}
	return s.dispatchMethod(method, params)
}

func validateStatelessMeta(meta object) *jsonrpc2.Error {
	version, hasVersion := meta[versionKey].(string)
	if hasVersion && version != statelessVersion {
		failure := &jsonrpc2.Error{Code: codeUnsupportedVersion, Message: "unsupported protocol version " + core.Excerpt(version)}
		failure.SetError(object{"supported": listVersions(), "requested": version})
		return failure
	}
	if _, hasCapabilities := meta[capabilitiesKey].(object); !hasVersion || !hasCapabilities {
		return &jsonrpc2.Error{Code: jsonrpc2.CodeInvalidParams, Message: "_meta must have the string " + versionKey + " and the object " + capabilitiesKey}
	}
	return nil
}

func (s *Server) handleStatelessRequest(method string, params jsontext.Value) (result object, failure *jsonrpc2.Error) {
	if method == discoverMethod {
		result = s.describeServer()
		result["supportedVersions"] = listVersions()
	} else if result, failure = s.dispatchMethod(method, params); failure != nil {
		return nil, failure
	}
	if method != "tools/call" {
		result["ttlMs"], result["cacheScope"] = cacheTTLMs, "public"
	}
	result["resultType"], result["_meta"] = "complete", object{serverInfoKey: getServerInfo()}
	return result, nil
}

func (s *Server) buildInitializeResult(requestedVersion string) object {
	result := s.describeServer()
	result["protocolVersion"], result["serverInfo"] = handshakeVersions[0], getServerInfo()
	if slices.Contains(handshakeVersions, requestedVersion) {
		result["protocolVersion"] = requestedVersion
	}
	return result
}

func (s *Server) describeServer() object {
	return object{"capabilities": object{"tools": object{}}, "instructions": s.getTools().Instructions}
}

func getServerInfo() object { return object{"name": Name, "version": schema.Version} }

func listVersions() []string { return append([]string{statelessVersion}, handshakeVersions...) }

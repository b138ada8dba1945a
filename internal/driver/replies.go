package driver

import (
	"cmp"
	"fmt"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// A host may reply with an arbitrary object, such as an SDK result. Replies are therefore decoded one
// member at a time: unknown members are ignored, and errors never include a value from the host.

// jsonObject is a decoded JSON object. Any other JSON value decodes as an empty object.
type jsonObject map[string]jsontext.Value

func decodeObject(raw jsontext.Value) jsonObject {
	var object jsonObject
	_ = json.Unmarshal(raw, &object, core.LenientJSON)
	return object
}

// decodeMember returns the value for key, or the zero value on a type mismatch. Invalid Unicode in strings is replaced.
func decodeMember[T any](m jsonObject, key string) T {
	var value, zero T
	if m[key] == nil || json.Unmarshal(m[key], &value, core.LenientJSON) != nil {
		return zero
	}
	return value
}

// usageParser parses usage counters and records an invalid one, because spend with the wrong type must not be silently ignored.
type usageParser struct {
	jsonObject
	validationErr *schema.HostError
}

func (p *usageParser) parseCounter(key string) *core.Int {
	raw := p.jsonObject[key]
	if raw == nil || raw.Kind() == 'n' {
		return nil
	}
	value := decodeMember[*float64](p.jsonObject, key)
	if value == nil || *value < 0 {
		p.validationErr = &schema.HostError{Message: fmt.Sprintf("%s must be a number from 0", key)}
		return nil
	}
	return new(core.RoundUp(*value))
}

func (p *usageParser) parseCounters() core.Measurements {
	var counters core.Measurements
	for _, kind := range core.SpendKinds {
		if kind.Unit != core.Milliseconds {
			*kind.Measurement(&counters) = p.parseCounter(kind.Key)
		}
	}
	return counters
}

func (p *usageParser) parseTokenParts() core.TokenParts {
	parts := core.TokenParts{
		InputTokens: p.parseCounter("inputTokens"), CachedInputTokens: p.parseCounter("cachedInputTokens"), OutputTokens: p.parseCounter("outputTokens"),
		CacheWriteTokens: p.parseCounter("cacheWriteTokens"), CacheWrite1hTokens: p.parseCounter("cacheWrite1hTokens"),
	}
	if longWrites := parts.CacheWrite1hTokens; longWrites != nil && *longWrites > *cmp.Or(parts.CacheWriteTokens, new(core.Int)) {
		p.validationErr = &schema.HostError{Message: "cacheWrite1hTokens is part of cacheWriteTokens, and cannot exceed it"}
		parts.CacheWriteTokens = longWrites
	}
	return parts
}

func (p *usageParser) parseModel() schema.ModelRef {
	return schema.ModelRef{Model: decodeMember[string](p.jsonObject, "model"), PriceVariant: decodeMember[string](p.jsonObject, "priceVariant")}
}

// getError returns the reply's error, or else the validation error.
func (p *usageParser) getError() *schema.HostError {
	if raw := p.jsonObject["error"]; raw.Kind() == '{' {
		return ParseHostError(raw)
	}
	if message := decodeMember[string](p.jsonObject, "error"); message != "" {
		return &schema.HostError{Message: message}
	}
	return p.validationErr
}

// ParseTurnReply parses a host's response to goal/turn.
func ParseTurnReply(raw jsontext.Value) *schema.TurnReply {
	m := decodeObject(raw)
	parser := usageParser{jsonObject: m}
	reply := &schema.TurnReply{Measurements: parser.parseCounters(), TokenParts: parser.parseTokenParts(), ModelRef: parser.parseModel()}
	// As with round reports, the highest total is used.
	if counted := reply.Counted(); counted != nil && (reply.Tokens == nil || *counted > *reply.Tokens) {
		reply.Tokens = counted
	}
	// A value with no unit is ambiguous between seconds and milliseconds.
	if kind := m["wait"].Kind(); kind == '0' || kind == '"' {
		parser.validationErr = &schema.HostError{Message: "wait must be an object such as {ms: 60000, reason: \"CI\"}"}
	}
	reply.Progressed = decodeMember[*bool](m, "progressed")
	reply.Fingerprint, reply.Summary = decodeMember[string](m, "fingerprint"), decodeMember[string](m, "summary")
	if ms, reason, requested := parseDelay(m["wait"]); requested {
		reply.Wait = &core.WaitRequest{Ms: ms, Reason: reason}
	}
	if ms, reason, requested := parseDelay(m["retry"]); requested {
		reply.Retry = &schema.RetryRequest{Ms: ms, Reason: reason}
	}
	for _, raw := range decodeMember[[]jsontext.Value](m, "charges") {
		var charge schema.ChargeParams
		if core.Decode(raw, &charge) == nil && charge.RequestID != nil {
			reply.Charges = append(reply.Charges, charge)
		} else {
			parser.validationErr = &schema.HostError{Message: "each of charges must be the params of a goals.charge, with its requestId"}
		}
	}
	reply.Error = parser.getError()
	return reply
}

// parseDelay parses {ms, reason}, or true for a delay with neither.
func parseDelay(raw jsontext.Value) (ms core.Int, reason string, requested bool) {
	if raw.Kind() != '{' {
		return 0, "", raw.Kind() == 't'
	}
	m := decodeObject(raw)
	return core.RoundUp(decodeMember[float64](m, "ms")), decodeMember[string](m, "reason"), true
}

// ParseVerifyReply parses a host's response to goal/verify.
func ParseVerifyReply(raw jsontext.Value) *schema.VerifyReply {
	if raw.Kind() != '{' {
		return &schema.VerifyReply{Error: &schema.HostError{Message: "a verdict must be an object with complete, feedback or block"}}
	}
	m := decodeObject(raw)
	parser := usageParser{jsonObject: m}
	reply := &schema.VerifyReply{
		Complete: decodeMember[bool](m, "complete"), Feedback: decodeMember[string](m, "feedback"), Block: decodeMember[string](m, "block"),
		Measurements: parser.parseCounters(), TokenParts: parser.parseTokenParts(), ModelRef: parser.parseModel(),
	}
	reply.Error = parser.getError()
	return reply
}

// ParseBeforeRoundReply returns the error in a host's response to goal/callBeforeRound, or nil.
func ParseBeforeRoundReply(raw jsontext.Value) *schema.HostError {
	return (&usageParser{jsonObject: decodeObject(raw)}).getError()
}

// ParseHostError parses a host's description of an error.
func ParseHostError(raw jsontext.Value) *schema.HostError {
	m := decodeObject(raw)
	return &schema.HostError{
		Message: decodeMember[string](m, "message"), Status: decodeMember[core.Int](m, "status"), Names: decodeMember[[]string](m, "names"),
		RetryAfter: decodeHeader(m, "retryAfter"), RetryAfterMs: decodeHeader(m, "retryAfterMs"),
		ShouldRetry: decodeMember[*bool](m, "shouldRetry"),
	}
}

// decodeHeader accepts a number as well as a string, because some libraries parse the header value.
func decodeHeader(m jsonObject, key string) string {
	if m[key].Kind() == '0' {
		return string(m[key])
	}
	return decodeMember[string](m, key)
}

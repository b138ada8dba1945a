package goalsidecar

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const maxFingerprintBytes = 1 << 20

// sanitizeText replaces invalid UTF-8 and truncates text. Otherwise the sidecar could reject the reply and lose its usage.
// A reply has at most four text fields and a fingerprint, and JSON escaping can expand one byte to six.
func sanitizeText(text string) string { return core.TruncateMiddle(text, schema.MaxMessageBytes/32) }

// sanitizeFingerprint hashes a fingerprint that is too long to send or is not UTF-8. Truncation or replacement could make two of them collide.
func sanitizeFingerprint(fingerprint string) string {
	if len(fingerprint) <= maxFingerprintBytes {
		if quoted, err := jsontext.AppendQuote(nil, fingerprint); err == nil && len(quoted) <= maxFingerprintBytes {
			return fingerprint
		}
	}
	hash := sha256.Sum256([]byte(fingerprint))
	return hex.EncodeToString(hash[:])
}

// sanitizeLabel truncates a charge's source, model or price variant, so that the charge is not rejected.
func sanitizeLabel(label string) string {
	label = strings.ToValidUTF8(label, "\uFFFD")
	return strings.ToValidUTF8(label[:min(len(label), core.MaxNameBytes)], "")
}

func newModelRef(model, priceVariant string) schema.ModelRef {
	return schema.ModelRef{Model: sanitizeLabel(model), PriceVariant: sanitizeLabel(priceVariant)}
}

// Package redact removes secrets from text before it is stored, printed or sent to a model.
//
// A Redactor replaces the values of secret-looking variables wherever they occur. It also recognizes secrets that it
// was not given by their context: NAME=value with a secret-looking name, a credential flag or header, the password of a URL
// and a bearer token. It recognizes the keys of well-known services by their format.
// A short or common value, such as "true" or "postgres", is replaced only in such a context. Redaction is idempotent.
package redact

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Placeholder replaces each secret.
const Placeholder = "[redacted]"

// Redactor is immutable, and safe for concurrent use. A nil Redactor recognizes secrets by their context alone.
type Redactor struct {
	values []string
	// argumentValues are the values of the credential flags and headers in known command lines, where even a plain word is a secret.
	argumentValues []string
}

// span is the byte range of a secret in a text.
type span struct{ start, end int }

// New returns a Redactor for the secrets in environment, which holds NAME=value pairs, and in commandLines.
func New(environment []string, commandLines ...string) *Redactor {
	return newRedactor(environment, nil, commandLines)
}

// newRedactor also takes the arguments of a process, which may be prose.
func newRedactor(environment, arguments, commandLines []string) *Redactor {
	r := new(Redactor)
	for _, pair := range environment {
		name, value, _ := strings.Cut(pair, "=")
		if IsSecretName(name) && !isFilePath(value) {
			r.addValue(value)
		}
		r.addValuesInContext(value)
	}
	for _, line := range commandLines {
		for _, found := range findArguments(line) {
			if value := line[found.value.start:found.value.end]; canBeSecret(value) {
				r.argumentValues = append(r.argumentValues, value)
			}
		}
	}
	for _, texts := range [][]string{arguments, commandLines} {
		for index, text := range texts {
			r.addValuesInContext(text)
			if index > 0 && strings.HasPrefix(texts[index-1], "-") {
				r.addValuesInContext(texts[index-1] + " " + text)
			}
		}
	}
	slices.Sort(r.values)
	r.values = slices.Compact(r.values)
	return r
}

// NewForProcess returns a Redactor for the secrets in this process's environment and arguments, and in commandLines.
func NewForProcess(commandLines ...string) *Redactor {
	return newForEnvironment(os.Environ(), commandLines)
}

// NewForDirectory is like NewForProcess, and adds the secrets in the dotenv files of directory and of the current directory.
func NewForDirectory(directory string, commandLines ...string) *Redactor {
	return newForEnvironment(slices.Concat(os.Environ(), readDotenvFiles(directory), readDotenvFiles(".")), commandLines)
}

func newForEnvironment(environment, commandLines []string) *Redactor {
	addedArguments.Lock()
	defer addedArguments.Unlock()
	return newRedactor(environment, os.Args, slices.Concat(addedArguments.values, commandLines))
}

var addedArguments struct {
	sync.Mutex
	values []string
}

// AddProcessArguments makes NewForProcess treat values, which were read from a file, as arguments of this process.
func AddProcessArguments(values ...string) {
	addedArguments.Lock()
	defer addedArguments.Unlock()
	addedArguments.values = append(addedArguments.values, values...)
}

func (r *Redactor) addValuesInContext(text string) {
	for _, secret := range slices.Concat(findSecretsByContext(text), r.findArgumentSecrets(text)) {
		value := text[secret.start:secret.end]
		r.addValue(value)
		if decoded, err := url.PathUnescape(value); err == nil {
			r.addValue(decoded)
		}
	}
}

// addValue adds each line of value separately, since programs indent output and convert its line endings.
// It also adds the encodings of the line in a URL and in a quoted string.
func (r *Redactor) addValue(value string) {
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if isDistinctive(line) {
			quoted := strconv.Quote(line)
			r.values = append(r.values, line, url.QueryEscape(line), quoted[1:len(quoted)-1])
		}
	}
}

// Redact returns text with each secret replaced by Placeholder. Call it before truncating text, which could split a secret.
func (r *Redactor) Redact(text string) string { return replaceSpans(text, r.findSecrets(text)) }

// findSecrets returns the secrets in text, in order and with overlapping ones merged.
func (r *Redactor) findSecrets(text string) []span {
	_, keys := findKeyCandidates(text)
	spans := slices.Concat(keys, findSecretsByContext(text), r.findArgumentSecrets(text))
	for _, value := range r.getValues() {
		for start := range findAll(text, value) {
			spans = append(spans, span{start, start + len(value)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, next := range spans {
		if last := len(merged) - 1; last >= 0 && next.start <= merged[last].end {
			merged[last].end = max(merged[last].end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func (r *Redactor) findArgumentSecrets(text string) []span {
	var spans []span
	for _, found := range findArguments(text) {
		if found.isLiteral || r != nil && slices.Contains(r.argumentValues, text[found.value.start:found.value.end]) {
			spans = append(spans, found.value)
		}
	}
	return spans
}

func (r *Redactor) getValues() []string {
	if r == nil {
		return nil
	}
	return r.values
}

func replaceSpans(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var result strings.Builder
	offset := 0
	for _, secret := range spans {
		result.WriteString(text[offset:secret.start])
		result.WriteString(Placeholder)
		offset = secret.end
	}
	result.WriteString(text[offset:])
	return result.String()
}

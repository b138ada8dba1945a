package redact

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

const (
	whitespace   = " \t\r\n"
	quotes       = "\"'`"
	digits       = "0123456789"
	bearerPrefix = "Bearer "
	maxNameBytes = 128
)

// IsSecretName reports whether a variable with this name probably holds a secret, as GITHUB_TOKEN and apiKey do, and MAX_TOKENS and TOKEN_FILE do not.
func IsSecretName(name string) bool {
	words := splitName(name)
	if len(words) == 0 {
		return false
	}
	switch words[len(words)-1] {
	case "FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "HOST", "ID", "NAME", "USER", "TYPE", "COMMAND", "HELPER", "COUNT", "LIMIT", "LENGTH", "TTL":
		return false
	case "KEY", "PASS", "PWD", "AUTH", "PAT", "DSN", "COOKIE":
		if len(words) > 1 {
			return !slices.Contains([]string{"PUBLIC", "PRIMARY", "FOREIGN", "SORT", "PARTITION", "CACHE", "CONFIG"}, words[len(words)-2])
		}
	}
	// An underscore marks the end of a word, so that PGPASSWORD matches and TOKENIZER does not.
	joined := strings.Join(words, "_") + "_"
	markers := []string{
		"TOKEN_", "SECRET_", "PASSWORD_", "PASSWD_", "PASSPHRASE_", "CREDENTIAL_", "CREDENTIALS_", "AUTHORIZATION_",
		"APIKEY_", "API_KEY_", "ACCESS_KEY_", "PRIVATE_KEY_",
	}
	return slices.ContainsFunc(markers, func(marker string) bool { return strings.Contains(joined, marker) })
}

// splitName returns the words of a snake-case, kebab-case or camel-case name, in upper case.
func splitName(name string) []string {
	var separated strings.Builder
	previous := ' '
	for _, character := range name {
		if unicode.IsLower(previous) && unicode.IsUpper(character) {
			separated.WriteByte('_')
		}
		separated.WriteRune(unicode.ToUpper(character))
		previous = character
	}
	return strings.FieldsFunc(separated.String(), func(character rune) bool { return !unicode.IsLetter(character) })
}

// isTrivial reports whether value is a setting, a reference to another variable, or already redacted.
func isTrivial(value string) bool {
	switch strings.ToLower(value) {
	case "true", "false", "yes", "no", "on", "off", "none", "null", "nil", "undefined", Placeholder:
		return true
	}
	isSmallNumber := len(value) < 4 && strings.Trim(value, digits) == ""
	return isSmallNumber || isVariableReference(value) || strings.Trim(value, "*") == ""
}

// isVariableReference matches $NAME, ${NAME} and $(command), but not a password hash such as $2b$12$.
func isVariableReference(value string) bool {
	return len(value) > 1 && value[0] == '$' && (value[1] == '{' || value[1] == '(' || strings.TrimFunc(value[1:], isUpperCaseNameCharacter) == "")
}

func isUpperCaseNameCharacter(character rune) bool {
	return isNameCharacter(character) && !unicode.IsLower(character)
}

func isNameCharacter(character rune) bool {
	return character == '_' || character == '-' || character <= unicode.MaxASCII && (unicode.IsLetter(character) || unicode.IsDigit(character))
}

// isDistinctive reports whether value is unlikely to occur in a text by coincidence.
func isDistinctive(value string) bool {
	switch strings.ToLower(value) {
	case "postgres", "password", "changeme", "localhost", "disabled", "required", "optional", "development", "production", "placeholder", "redacted":
		return false
	}
	minBytes := 8
	if strings.ContainsAny(value, digits) && strings.ContainsFunc(value, unicode.IsLetter) {
		minBytes = 6
	}
	return len(value) >= minBytes && !isTrivial(value) && !strings.HasPrefix(value, "-----") // PEM delimiters are not secret.
}

// isFilePath distinguishes a path from a base64 value that starts with a slash.
func isFilePath(value string) bool {
	return strings.HasPrefix(value, "./") || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "/") && strings.Contains(value, ".")
}

// findAll yields the index of each non-overlapping occurrence of substring.
func findAll(text, substring string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for offset := 0; ; offset += len(substring) {
			index := strings.Index(text[offset:], substring)
			offset += index
			if index < 0 || !yield(offset) {
				return
			}
		}
	}
}

// findEnd returns the index of the first of delimiters at or after start, or the length of text.
func findEnd(text string, start int, delimiters string) int {
	if length := strings.IndexAny(text[start:], delimiters); length >= 0 {
		return start + length
	}
	return len(text)
}

// findSecretsByContext returns the secrets that the text before them identifies. They may overlap.
func findSecretsByContext(text string) []span {
	var spans []span
	for marker, findSecret := range map[string]func(string, int) (span, bool){"=": findAssignedValue, "://": findURLPassword, bearerPrefix: findBearerToken} {
		scannedEnd := 0
		for index := range findAll(text, marker) {
			if index < scannedEnd {
				continue
			}
			candidate, isSecret := findSecret(text, index)
			if isSecret && !isTrivial(text[candidate.start:candidate.end]) {
				spans = append(spans, candidate)
				scannedEnd = candidate.end
			}
		}
	}
	return spans
}

// findAssignedValue returns the value after the equals sign at index. It returns an empty span unless the name looks secret.
func findAssignedValue(text string, index int) (value span, isSecret bool) {
	preceding := text[max(0, index-maxNameBytes):index]
	beforeName := strings.TrimRightFunc(preceding, isNameCharacter)
	name := preceding[len(beforeName):]
	start := index + 1
	if start == len(text) || text[start] == '=' || text[start] == '>' || !IsSecretName(name) {
		return span{}, false
	}
	delimiters := whitespace + quotes + ";"
	isQueryParameter := strings.HasSuffix(beforeName, "?") || strings.HasSuffix(beforeName, "&")
	if isQueryParameter {
		delimiters += "&#"
	}
	isQuoted := text[start] == '"' || text[start] == '\''
	if isQuoted {
		delimiters = text[start:start+1] + "\r\n"
		start++
	}
	value = span{start, findEnd(text, start, delimiters)}
	content := text[start:value.end]
	if !isQuoted {
		content = strings.TrimRight(content, ",)")
		value.end = start + len(content)
	}
	// A lower-case name also occurs in source code, as in token=next_token, which a model must be able to read.
	isVariable := !strings.ContainsFunc(name, unicode.IsLower)
	isLiteral := isQueryParameter || strings.HasPrefix(name, "--") || strings.ContainsAny(content, digits) && !strings.ContainsAny(content, "([")
	return value, (isVariable || isLiteral) && !isFilePath(content)
}

func findURLPassword(text string, index int) (password span, isSecret bool) {
	start := index + len("://")
	authority := text[start:findEnd(text, start, whitespace+"\"`/")]
	colon, at := strings.IndexByte(authority, ':'), strings.LastIndexByte(authority, '@')
	return span{start + colon + 1, start + at}, 0 <= colon && colon < at
}

func findBearerToken(text string, index int) (token span, isSecret bool) {
	start := index + len(bearerPrefix)
	token = span{start, findEnd(text, start, whitespace+quotes+",;")}
	return token, strings.ContainsAny(text[start:token.end], digits)
}

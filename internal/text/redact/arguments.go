package redact

import (
	"slices"
	"strings"
	"unicode"
)

// argument is the value of a flag or an HTTP header that carries a credential.
type argument struct {
	// nameStart is the index of the flag or header. value is empty if the text ends before it.
	nameStart int
	value     span
	// isLiteral is false if value could be a word of prose or an identifier, as in "the --token flag".
	isLiteral bool
}

// findArguments returns the credential flags and headers in text.
func findArguments(text string) []argument {
	var arguments []argument
	for index := 0; index < len(text); index++ {
		start := index
		for index < len(text) && isNameCharacter(rune(text[index])) {
			index++
		}
		if index == start || index == len(text) || index-start > maxNameBytes {
			continue
		}
		name, separator := text[start:index], text[index]
		found := argument{nameStart: start}
		switch isFlag := name[0] == '-'; {
		case isFlag && (separator == ' ' || separator == '=') && slices.Contains([]string{"-u", "-U", "--user", "--proxy-user", "--auth"}, name):
			found.value, found.isLiteral = parseUserPassword(text, index+1)
		case isFlag && separator == ' ' && isCredentialName(name):
			found.value, found.isLiteral = parseFlagValue(text, index+1)
		case !isFlag && separator == ':' && isCredentialHeader(name):
			found.value, found.isLiteral = parseHeaderValue(text, index+1, name)
		default:
			continue
		}
		arguments = append(arguments, found)
		if found.isLiteral {
			index = found.value.end
		}
	}
	return arguments
}

// isCredentialName is stricter than IsSecretName: the last word must name the secret, unlike in --token-budget and Idempotency-Key.
func isCredentialName(name string) bool {
	words := splitName(name)
	if len(words) == 0 || slices.Contains([]string{"NO", "ASK", "USE", "WITH", "SKIP", "SHOW"}, words[0]) {
		return false
	}
	last := words[len(words)-1]
	if last == "KEY" && len(words) > 1 {
		return slices.Contains([]string{"API", "ACCESS", "SECRET", "PRIVATE", "AUTH", "LICENSE", "SUBSCRIPTION"}, words[len(words)-2])
	}
	return last == "PASS" || IsSecretName(last)
}

func isCredentialHeader(name string) bool {
	if isCookieHeader(name) || strings.EqualFold(name, "Authorization") {
		return true
	}
	return strings.Contains(name, "-") && isCredentialName(name)
}

func isCookieHeader(name string) bool {
	return strings.EqualFold(name, "Cookie") || strings.EqualFold(name, "Set-Cookie")
}

// parseWord returns the word or the content of the quoted string at start, after any spaces.
func parseWord(text string, start int) (word span, isQuoted bool) {
	start = len(text) - len(strings.TrimLeft(text[start:], " "))
	if start < len(text) && (text[start] == '"' || text[start] == '\'') {
		return span{start + 1, findEnd(text, start+1, text[start:start+1]+"\r\n")}, true
	}
	return span{start, findEnd(text, start, whitespace+quotes+";")}, false
}

// canBeSecret is false for another flag, a redirection, a placeholder, a variable, an expression and a path.
func canBeSecret(value string) bool {
	return value != "" && !strings.ContainsAny(value[:1], `-<>|&[{(\`) && !strings.Contains(value, "(") && !isTrivial(value) && !isFilePath(value)
}

// isMixedCase reports whether value has a lower-case letter, and an upper-case letter after its first byte.
func isMixedCase(value string) bool {
	return strings.ContainsFunc(value, unicode.IsLower) && strings.ContainsFunc(value[1:], unicode.IsUpper)
}

func parseFlagValue(text string, start int) (value span, isLiteral bool) {
	value, isQuoted := parseWord(text, start)
	content := text[value.start:value.end]
	// In "--token " + name, the quote closes a string of source code.
	if isQuoted && strings.TrimLeft(content, " +,);") != content {
		return value, false
	}
	return value, canBeSecret(content) && (isQuoted || strings.ContainsAny(content, digits) || isMixedCase(content))
}

// parseUserPassword returns the password of user:password. A uid:gid pair, a time format and a URL have none.
func parseUserPassword(text string, start int) (password span, isLiteral bool) {
	word, _ := parseWord(text, start)
	user, content, _ := strings.Cut(text[word.start:word.end], ":")
	isUser := strings.Trim(user, digits) != "" && !strings.ContainsAny(user, "%/( ")
	if !isUser || content == user || strings.HasPrefix(content, "/") || !canBeSecret(content) {
		return span{word.end, word.end}, false
	}
	return span{word.end - len(content), word.end}, true
}

func parseHeaderValue(text string, start int, name string) (value span, isLiteral bool) {
	value, isQuoted := parseWord(text, start)
	content := text[value.start:value.end]
	switch {
	case isCookieHeader(name) && !isQuoted:
		value.end = findEnd(text, value.start, quotes+"\r\n")
		return value, strings.Index(content, "=") > 0 && canBeSecret(content)
	case !isQuoted && slices.Contains([]string{"basic", "bearer", "token", "apikey"}, strings.ToLower(content)):
		return parseFlagValue(text, value.end)
	}
	return value, canBeSecret(content) && strings.ContainsAny(content, digits)
}

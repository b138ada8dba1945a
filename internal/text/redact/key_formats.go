package redact

import "strings"

// minKeyBytes is the minimum length of a key after its prefix.
const minKeyBytes = 16

// keyPrefixes start the keys of well-known services. eyJ starts a JSON Web Token.
var keyPrefixes = [...]string{
	"sk-", "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-",
	"xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA", "AIza", "npm_", "pypi-", "hf_", "eyJ",
}

// findKeyCandidates returns the words of text that start with one of keyPrefixes, and those of them that are keys.
func findKeyCandidates(text string) (candidates, keys []span) {
	for _, prefix := range keyPrefixes {
		end := 0
		for start := range findAll(text, prefix) {
			if start < end || !isWordStart(text, start) {
				continue
			}
			isToken := prefix == "eyJ"
			end = len(text) - len(strings.TrimLeftFunc(text[start:], func(c rune) bool { return isNameCharacter(c) || isToken && c == '.' }))
			candidates = append(candidates, span{start, end})
			body := strings.TrimRight(text[start+len(prefix):end], ".")
			if isRandomKey(prefix, body) && (!isToken || strings.Count(body, ".") >= 2) {
				keys = append(keys, span{start, start + len(prefix) + len(body)})
			}
		}
	}
	return candidates, keys
}

func isWordStart(text string, index int) bool {
	return index == 0 || !isNameCharacter(rune(text[index-1]))
}

// isRandomKey distinguishes the body of a key from the words of an identifier, such as npm_config_python3_path.
func isRandomKey(prefix, body string) bool {
	if prefix == "AKIA" || prefix == "ASIA" {
		return len(body) == minKeyBytes && body == strings.ToUpper(body) && !strings.ContainsAny(body, "_-")
	}
	hasDigit := strings.ContainsAny(body, digits)
	return len(body) >= minKeyBytes && (isMixedCase(body) && hasDigit || !strings.ContainsAny(body, "_-") && (hasDigit || len(body) >= 2*minKeyBytes))
}

// findIncompleteKeys returns the parts of line that are a key, or that more text could make one.
func findIncompleteKeys(line string) []span {
	spans, _ := findKeyCandidates(line)
	for _, prefix := range keyPrefixes {
		for start := max(0, len(line)-len(prefix)); start < len(line); start++ {
			if isWordStart(line, start) && strings.HasPrefix(prefix, line[start:]) {
				spans = append(spans, span{start, len(line)})
			}
		}
	}
	return spans
}

package redact

import (
	"os"
	"path/filepath"
	"strings"
)

// maxDotenvBytes is the size of the largest dotenv file that is read.
const maxDotenvBytes = 1 << 20

// readDotenvFiles returns the NAME=value pairs of the dotenv files in directory. It skips a file that it cannot read.
func readDotenvFiles(directory string) []string {
	var pairs []string
	for _, name := range []string{".env", ".env.local", ".env.development", ".env.test", ".env.production"} {
		path := filepath.Join(directory, name)
		// Opening a named pipe would block.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxDotenvBytes {
			continue
		}
		if content, err := os.ReadFile(path); err == nil {
			pairs = append(pairs, parseDotenv(string(content))...)
		}
	}
	return pairs
}

// parseDotenv accepts a BOM, CRLF, export, comments, and quoted values that span lines. It expands no variables.
func parseDotenv(content string) []string {
	var pairs []string
	for rest := strings.TrimPrefix(content, "\ufeff"); rest != ""; {
		line, following, _ := strings.Cut(rest, "\n")
		name, value, isAssignment := strings.Cut(line, "=")
		valueOnwards := strings.TrimLeft(rest[len(line)-len(value):], " \t")
		name, value, rest = strings.TrimSpace(name), strings.TrimSpace(value), following
		if !isAssignment || strings.HasPrefix(name, "#") {
			continue
		}
		if value != "" && strings.Contains(quotes, value[:1]) {
			quoted, afterQuote, isClosed := strings.Cut(valueOnwards[1:], value[:1])
			value = value[1:]
			if isClosed {
				value, rest = strings.ReplaceAll(quoted, `\n`, "\n"), afterQuote
			}
		} else {
			value, _, _ = strings.Cut(value, " #")
		}
		pairs = append(pairs, strings.TrimPrefix(name, "export ")+"="+value)
	}
	return pairs
}

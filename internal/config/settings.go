package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Setting is the value of one flag. This package does not know which flags exist.
type Setting struct {
	// Name is the flag's name, without dashes in front.
	Name string `json:"name"`
	// Values has one element, as it would be typed, for each occurrence of the flag.
	Values []string `json:"values"`
	// Line is the setting's line in the configuration file, or 0.
	Line int `json:"-"`
}

// keyLines maps each key path in a document, joined by NUL, to the first line that has it.
type keyLines map[string]int

// indexKeyLines returns the lines of the keys in text, which must be valid TOML.
func indexKeyLines(text []byte) keyLines {
	lines := keyLines{}
	var parser unstable.Parser
	parser.Reset(text)
	var table []string
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table, unstable.ArrayTable:
			table = lines.addKey(&parser, nil, node)
		case unstable.KeyValue:
			lines.addKey(&parser, table, node)
		}
	}
	return lines
}

// addKey records the key of node under parent, and those of its inline table. It returns the key's path.
func (l keyLines) addKey(parser *unstable.Parser, parent []string, node *unstable.Node) []string {
	path := slices.Clone(parent)
	for parts := node.Key(); parts.Next(); {
		part := string(parts.Node().Data)
		if len(path) == 0 {
			part = strings.ToLower(part) // The decoder ignores the letter case of a top-level key.
		}
		path = append(path, part)
		if key := strings.Join(path, "\x00"); l[key] == 0 {
			l[key] = parser.Shape(parts.Node().Raw).Start.Line
		}
	}
	if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
		for members := node.Value().Children(); members.Next(); {
			l.addKey(parser, path, members.Node())
		}
	}
	return path
}

func (l keyLines) getLine(path ...string) int { return l[strings.Join(path, "\x00")] }

// parseSettings converts the table at path to settings, in the order of their lines.
func parseSettings(table map[string]any, lines keyLines, path ...string) ([]Setting, error) {
	keys := slices.Sorted(maps.Keys(table))
	getLine := func(key string) int { return lines.getLine(append(slices.Clone(path), key)...) }
	slices.SortStableFunc(keys, func(a, b string) int { return getLine(a) - getLine(b) })
	var settings []Setting
	for _, key := range keys {
		setting := Setting{Name: strings.TrimLeft(strings.ReplaceAll(strings.ToLower(key), "_", "-"), "-"), Line: getLine(key)}
		if slices.ContainsFunc(settings, func(earlier Setting) bool { return earlier.Name == setting.Name }) {
			return nil, fmt.Errorf("line %d: key %q is defined twice; keys ignore letter case, and _ equals -", setting.Line, key)
		}
		values, isArray := table[key].([]any)
		if !isArray {
			values = []any{table[key]}
		}
		for _, value := range values {
			text, isScalar := formatScalar(value)
			if !isScalar {
				return nil, fmt.Errorf("line %d: key %q must be a string, a number, a boolean or an array of those", setting.Line, key)
			}
			setting.Values = append(setting.Values, text)
		}
		settings = append(settings, setting)
	}
	return settings, nil
}

// formatScalar returns a decoded TOML value as it would be typed on a command line.
func formatScalar(value any) (text string, isScalar bool) {
	switch value := value.(type) {
	case []any, map[string]any:
		return "", false
	case string:
		return strings.ReplaceAll(value, "\r\n", "\n"), true // A shell takes the CR in a multi-line command as part of a word.
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case time.Time:
		return value.Format(time.RFC3339), true
	}
	return fmt.Sprint(value), true
}

// parseProfiles returns the settings of each profile, by lower-case name.
func parseProfiles(tables map[string]map[string]any, lines keyLines) (map[string][]Setting, error) {
	profiles := map[string][]Setting{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		settings, err := parseSettings(tables[name], lines, "profiles", name)
		if err != nil {
			return nil, err
		}
		profiles[name] = settings
	}
	return normalizeKeys("profiles", profiles)
}

// Package config reads the user's configuration file, config.toml, and stores each session's last settings.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// PathVariable is the environment variable that names another configuration file.
const PathVariable = "GOAL_SIDECAR_CONFIG"

const maxFileBytes = 1 << 20

// Config is the content of a configuration file.
type Config struct {
	// Prices is keyed by lower-case model name.
	Prices map[string]ModelPrice
	// Defaults holds flags for run and acp, and Profiles holds those of each profile, by lower-case name.
	Defaults []Setting
	Profiles map[string][]Setting
}

// document is the TOML structure of a configuration file.
type document struct {
	Prices   map[string]ModelPrice     `toml:"prices"`
	Defaults map[string]any            `toml:"defaults"`
	Profiles map[string]map[string]any `toml:"profiles"`
}

// Loader reads the configuration file, and parses it again only when its content has changed. It is safe for concurrent use.
type Loader struct {
	// Path is the file to read. The default is the value of PathVariable, or else goal-sidecar/config.toml in the
	// user's configuration directory. Only the last of these may be absent.
	Path string

	mutex   sync.Mutex
	content []byte
	config  *Config
}

// findPath returns "" if the user has no configuration directory.
func (l *Loader) findPath() (path string, isRequired bool) {
	if path := cmp.Or(l.Path, os.Getenv(PathVariable)); path != "" {
		return path, true
	}
	directory, err := os.UserConfigDir()
	if err != nil {
		return "", false
	}
	return filepath.Join(directory, "goal-sidecar", "config.toml"), false
}

// DescribePath names the configuration file in a message.
func (l *Loader) DescribePath() string {
	path, _ := l.findPath()
	return cmp.Or(path, "a file named by "+PathVariable)
}

// Load returns the current configuration, which the caller must not modify.
func (l *Loader) Load() (*Config, error) {
	path, isRequired := l.findPath()
	info, err := os.Stat(path)
	// Any error counts as absence: a service account often cannot enter the home directory that it inherits.
	if err != nil && !isRequired {
		return &Config{}, nil
	}
	var content []byte
	if err == nil {
		content, err = readFile(path, info)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.config == nil || !bytes.Equal(content, l.content) {
		parsed, err := parseConfig(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		l.content, l.config = content, parsed
	}
	return l.config, nil
}

func readFile(path string, info fs.FileInfo) ([]byte, error) {
	switch {
	case path == os.DevNull:
		return nil, nil
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s has %d bytes; the maximum is %d", path, info.Size(), maxFileBytes)
	}
	return os.ReadFile(path)
}

func parseConfig(content []byte) (*Config, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	var decoded document
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&decoded); err != nil {
		return nil, describeDecodeError(err)
	}
	config, lines := new(Config), indexKeyLines(text)
	if config.Defaults, err = parseSettings(decoded.Defaults, lines, "defaults"); err != nil {
		return nil, err
	}
	if config.Profiles, err = parseProfiles(decoded.Profiles, lines); err != nil {
		return nil, err
	}
	config.Prices, err = normalizePrices(decoded.Prices)
	return config, err
}

// describeDecodeError adds the line number to a decoder's error.
func describeDecodeError(err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := &unknown.Errors[0]
		line, _ := first.Position()
		key := strings.Join(first.Key(), ".")
		if strings.HasPrefix(key, "prices.") {
			return fmt.Errorf("line %d: unknown key %q; %s", line, key, priceSyntaxHint)
		}
		return fmt.Errorf("line %d: unknown key %q; the tables are [defaults], [profiles.NAME] and [prices.\"MODEL\"]", line, key)
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := invalid.Position()
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

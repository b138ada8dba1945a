// Package logging holds the process's structured logger, which discards records until Configure is called.
//
// Callers log identifiers, codes, counts and durations. They never log objectives, notes, error
// messages that can quote them, or credentials. Logging never blocks: when the output is not being
// read, records are dropped and counted.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
)

// LevelOff is the level name that disables logging.
const LevelOff = "off"

// The logger is not slog's default, so that a Go program that embeds the service does not receive its records.
var (
	configuredLogger atomic.Pointer[slog.Logger]
	configuredWriter atomic.Pointer[asyncWriter]
	discardLogger    = slog.New(slog.DiscardHandler)
)

// Logger returns the process's logger.
func Logger() *slog.Logger {
	if logger := configuredLogger.Load(); logger != nil {
		return logger
	}
	return discardLogger
}

// Configure sends records of at least levelName to output, in format "text" or "json".
// The caller calls Flush before the process exits.
func Configure(output io.Writer, levelName, format string) error {
	format = strings.ToLower(format)
	if format != "text" && format != "json" {
		return fmt.Errorf("--log-format is %q; expected text or json", format)
	}
	if strings.EqualFold(levelName, LevelOff) {
		configuredLogger.Store(nil)
		return nil
	}
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return fmt.Errorf("--log-level is %q; expected debug, info, warn, error or off", levelName)
	}
	writer := newAsyncWriter(output)
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		configuredLogger.Store(slog.New(slog.NewJSONHandler(writer, options)))
	} else {
		configuredLogger.Store(slog.New(slog.NewTextHandler(writer, options)))
	}
	go writer.drainQueue(func(count int64) { Logger().Error("log records dropped", "count", count) })
	configuredWriter.Store(writer)
	return nil
}

// Flush waits briefly for queued records to be written.
func Flush() {
	if writer := configuredWriter.Load(); writer != nil {
		writer.flushQueue()
	}
}

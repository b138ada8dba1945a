package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store/archive"
)

// openInput opens a file, or standard input for "-".
func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}

// readText reads a small text file, normalizing it to UTF-8 with LF line endings and no byte order mark.
func readText(path string) (string, error) {
	const limit = 4 * core.MaxObjectiveBytes
	file, err := openInput(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(archive.NewTextReader(file), limit+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > limit:
		return "", core.Errorf(core.TooLarge, "%s is over the limit of %d bytes", file.Name(), core.MaxObjectiveBytes)
	case !utf8.Valid(text):
		return "", fmt.Errorf("%s is not UTF-8; save it as UTF-8 and try again", file.Name())
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), nil
}

// loadObjective reads the objective from args[0], standard input ("-") or the file at path. It returns nil if none is provided.
func loadObjective(args []string, path string) (*string, error) {
	switch {
	case len(args) > 0 && path != "":
		return nil, usageError("pass the objective as an argument or with --file, not both")
	case len(args) == 0 && path == "":
		return nil, nil
	case len(args) > 0 && args[0] != "-":
		return &args[0], nil
	}
	text, err := readText(cmp.Or(path, "-"))
	return &text, err
}

package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/archive"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func (a *app) newImportCommand() *cobra.Command {
	var session string
	command := &cobra.Command{
		Use: "import FILE|-", Short: "Import an export or a DeepSeek Harness log atomically", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("session") {
				if err := core.CheckSession("--session", session); err != nil {
					return err
				}
			}
			file, cleanup, err := openSpooledInput(args[0])
			if err != nil {
				return err
			}
			defer cleanup()
			return a.withStore(store.MayCreate, func(store core.Store) error { return a.importFile(store, file, session) })
		},
	}
	command.Flags().StringVar(&session, "session", "", "the new name for the file's only session")
	return command
}

// openSpooledInput opens path, and first spools a pipe to a temporary file: an import holds the database's
// write lock while it reads, and the pipe's writer may be slow.
func openSpooledInput(path string) (file *os.File, cleanup func(), err error) {
	source, err := openInput(path)
	if err != nil {
		return nil, nil, err
	}
	if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
		return source, func() { _ = source.Close() }, nil
	}
	defer source.Close()
	return copyToTempFile(source)
}

// copyToTempFile returns a temporary copy of source, positioned at offset 0, and its cleanup function.
func copyToTempFile(source io.Reader) (*os.File, func(), error) {
	file, err := os.CreateTemp("", "goal-sidecar-import-*")
	if err != nil {
		return nil, nil, err
	}
	// Unlinking now leaves no file behind if the process is killed. That fails on Windows, so cleanup retries it.
	_ = os.Remove(file.Name())
	cleanup := func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
	_, err = io.Copy(file, source)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		cleanup()
		return nil, nil, err
	}
	return file, cleanup, nil
}

func (a *app) importFile(store core.Store, file io.Reader, session string) error {
	progress := render.NewProgress(os.Stderr, "Read")
	result, err := archive.Import(store, file, session, progress.Report)
	progress.End()
	if core.CodeOf(err) == core.StoreFailed {
		return err // The commit is in doubt, so the error must not claim that nothing was imported.
	}
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	if result.TruncatedLine > 0 {
		printNotice("Line %d is torn, as a crash leaves the last line, and was skipped.", result.TruncatedLine)
	}
	return a.printResult(result, func(out *render.Screen) {
		if result.Events == 0 {
			out.WriteParagraph("The file has no goal events, so nothing was imported.")
			return
		}
		out.WriteParagraph("Imported %s into %s. No one works on an imported goal until a harness resumes it.",
			format.CountWithNoun(result.Events, "event"), format.CountWithNoun(result.Sessions, "session"))
	})
}

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// BusyError reports that another run holds the working tree.
type BusyError struct {
	Root, Session string
	PID           int
	// IsSameSession is set if the holder has the caller's session name and data directory.
	IsSameSession bool
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("session %q (process %d) is already working in %s", e.Session, e.PID, e.Root)
}

// Acquire reserves the working tree for session until release is called or the process exits.
// It returns a *BusyError if the tree is already reserved.
func (w *Workspace) Acquire(session string) (release func(), err error) {
	const holderFormat = "%d %q %q\n"
	path := filepath.Join(w.privateDirectory, "run.lock")
	file, err := tryLockPath(path)
	if err != nil {
		return nil, err
	}
	if file == nil {
		busy := &BusyError{Root: w.Root}
		// The holder's identity is missing only in the instant after it took the lock.
		content, _ := os.ReadFile(path)
		var dataDirectory string
		_, _ = fmt.Sscanf(string(content), holderFormat, &busy.PID, &busy.Session, &dataDirectory)
		busy.IsSameSession = busy.Session == session && dataDirectory == w.options.DataDirectory
		return nil, busy
	}
	if _, err := file.WriteAt(fmt.Appendf(nil, holderFormat, os.Getpid(), session, w.options.DataDirectory), 0); err != nil {
		unlockFile(file)
		return nil, err
	}
	return func() { unlockFile(file) }, nil
}

// tryLockPath returns the locked file, or nil if the lock is held elsewhere.
func tryLockPath(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	isLocked, err := tryLockFile(file)
	if !isLocked {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// lockIndex waits for exclusive use of the private index. The caller must pass the result to unlockFile.
func (w *Workspace) lockIndex(ctx context.Context) (*os.File, error) {
	const pollInterval = 20 * time.Millisecond
	for {
		file, err := tryLockPath(filepath.Join(w.privateDirectory, "checkpoint.lock"))
		if err != nil {
			return nil, err
		}
		if file != nil {
			// Every git that writes the index inherits the lock, so an index.lock that exists now is stale.
			if err := removeIfExists(w.getIndexPath() + ".lock"); err != nil {
				unlockFile(file)
				return nil, err
			}
			return file, nil
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for another checkpoint of %s: %w", w.Root, context.Cause(ctx))
		case <-time.After(pollInterval):
		}
	}
}

func removeIfExists(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

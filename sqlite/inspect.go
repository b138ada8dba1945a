package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// Every connection in WAL mode holds a lock at these offsets of the database and of its -shm file.
const (
	databaseLockOffset = 0x40000002
	shmLockOffset      = 128
)

// restoreLockOffset is a byte of the database that a restore locks, and SQLite does not.
const restoreLockOffset = 0

// restoreHint is the suffix of errors that report a corrupt database.
const restoreHint = "restore a backup with goal-sidecar restore FILE"

var errOrphanWAL = errors.New("the database is missing, empty or replaced, but its -wal file still contains data; " +
	"move the database back, " + restoreHint + ", or delete the -wal and -shm files to discard that data")

// inspection is the result of inspectFiles.
type inspection struct {
	// resolved is the path with symbolic links resolved.
	resolved string
	// state is captured before the file is read.
	state                      fileState
	empty, usesWAL, walHasData bool
	// shared is true if another connection has the database open.
	shared bool
}

// inspectFiles validates the files before SQLite opens them, because even a connection
// that only reads may modify a database through WAL recovery and checkpoints.
// The caller must hold the openFiles lock.
func (s *Store) inspectFiles() (found inspection, err error) {
	defer openFiles.closeUnused()
	mayCreate := s.options.Mode == store.MayCreate
	if mayCreate {
		if err := createDirectory(filepath.Dir(s.path)); err != nil {
			return found, err
		}
	}
	found.resolved = resolveSymlinks(s.path)
	if err := s.checkPath(); err != nil {
		return found, err
	}
	found.state, _ = statWithTime(s.path) // A missing file is handled below.
	// The -wal file is checked before the header, which is the reverse of the order in which they are written.
	// Otherwise a database that another process is creating could appear to be an empty file with an orphaned -wal file.
	wal, err := statFile(found.resolved + walSuffix)
	found.walHasData = err == nil && wal.size > 0
	flags := os.O_RDONLY
	if mayCreate && !found.walHasData {
		flags |= os.O_CREATE
	}
	file, err := openFiles.openDescriptor(s.path, flags)
	switch {
	case errors.Is(err, fs.ErrNotExist) && found.walHasData:
		return found, errOrphanWAL
	case errors.Is(err, fs.ErrNotExist):
		return found, store.NotCreatedError("the database does not exist; check the path, or if it was lost, " + restoreHint)
	case err != nil:
		return found, err
	}
	header, err := readHeader(file)
	if err == nil && len(header) > 0 {
		err = cmp.Or(header.checkApplicationID(), core.CheckFormat(s.path, header.formatVersion()))
	}
	if err != nil {
		return found, err
	}
	found.empty, found.usesWAL = len(header) == 0, header.usesWAL()
	found.shared = isOpenInAnyProcess(file)
	switch {
	case hasFileMismatch(file, found.resolved, found.usesWAL):
		return found, core.Errorf(core.StoreBusy, "%s, or its -wal or -shm file, was deleted or replaced while a process had it open; "+
			"that process recovers at its next call, or when it exits. "+
			"A database that is open under another name, such as a hard link, is rejected with the same error", s.path)
	case found.walHasData && !found.usesWAL && isLockedByOtherProcess(file, restoreLockOffset):
		return found, core.NewBusyError(s.path) // A restore is about to remove the old -wal file.
	case found.walHasData && !found.usesWAL:
		return found, errOrphanWAL
	case found.empty && !mayCreate:
		return found, store.NotCreatedError("the file is empty, not a goal-sidecar database; check the path, or " + restoreHint)
	case found.empty:
		_ = file.Chmod(0o600) // This fails if another user owns the empty file, which is permitted.
	}
	return found, nil
}

// isOpenInAnyProcess reports whether a connection of any process has a database open.
func isOpenInAnyProcess(database *os.File) bool {
	info, err := database.Stat()
	return isLockedByOtherProcess(database, databaseLockOffset) || err == nil && openFiles.isInUse(info)
}

// hasFileMismatch reports whether a process combines some of these files with files that are no longer at
// these paths. Opening the database would then lose writes of one of the processes. It is also transiently true
// while another process opens or closes the database, so the caller returns the retryable StoreBusy.
func hasFileMismatch(database *os.File, resolved string, usesWAL bool) bool {
	if openFiles.hasMismatch(statFileSet(resolved)) {
		return true
	}
	if isLockedByOtherProcess(database, databaseLockOffset) {
		_, walErr := statFile(resolved + walSuffix)
		_, shmErr := statFile(resolved + shmSuffix)
		return usesWAL && (walErr != nil || shmErr != nil)
	}
	if info, err := database.Stat(); err == nil && openFiles.isInUse(info) {
		return false // Another store of this process has these same files open.
	}
	shm, err := openFiles.openDescriptor(resolved+shmSuffix, os.O_RDONLY)
	return err == nil && isLockedByOtherProcess(shm, shmLockOffset)
}

// checkPath rejects a path that is not a regular file, or that is on a network file system.
func (s *Store) checkPath() error {
	existingPath := s.path
	info, err := os.Stat(existingPath)
	if err != nil {
		existingPath = filepath.Dir(existingPath)
	} else if !info.Mode().IsRegular() {
		return errors.New("the path is not a regular file, so not a database")
	}
	if fileSystem := detectNetworkFileSystem(existingPath); fileSystem != "" && !s.options.AllowNetwork {
		return newUnsafeFileSystemError(fileSystem)
	}
	return nil
}

const dockerDesktopMount = "a Docker Desktop bind mount"

func newUnsafeFileSystemError(fileSystem string) error {
	const override = "set GOAL_SIDECAR_ALLOW_NETWORK_FS=1"
	if fileSystem == dockerDesktopMount {
		return fmt.Errorf("the path is on %s, where SQLite can lose writes between processes; "+
			"use a named volume or PostgreSQL, or %s if only one process ever opens it", fileSystem, override)
	}
	message := fmt.Sprintf("the path is on a network file system (%s), where SQLite can lose writes; "+
		"use a local disk or PostgreSQL, or %s if only this machine ever opens it", fileSystem, override)
	if fileSystem == "9p" {
		message += ". gVisor shows local disks as 9p too; set it there if only this sandbox ever opens the file"
	}
	return errors.New(message)
}

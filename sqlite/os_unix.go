//go:build unix

package sqlite

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// isLockedByOtherProcess reports whether another process holds a lock on the byte of file at offset.
func isLockedByOtherProcess(file *os.File, offset int64) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: offset, Len: 1}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// unlockedVFS is the name of the SQLite VFS that takes no locks.
const unlockedVFS = "unix-none"

// isWritable does not open the file, because closing it would release this process's locks.
func isWritable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// lockExclusive prevents the SQLite connections of other processes from reading path until unlock is called.
func lockExclusive(path string) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart} // A length of 0 covers every byte.
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// inheritOwner copies the owner, group and mode of replaced to path, if replaced exists.
// A restore by root would otherwise deny the sidecars access to their database.
func inheritOwner(path, replaced string) error {
	var old unix.Stat_t
	if err := unix.Stat(replaced, &old); errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	// Only root may change the owner, but any member of the group may set the group.
	_ = os.Chown(path, -1, int(old.Gid))
	_ = os.Chown(path, int(old.Uid), -1)
	return os.Chmod(path, os.FileMode(old.Mode).Perm()|0o600)
}

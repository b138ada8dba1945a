package sqlite

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// statFile returns a constant id, because Windows does not allow deleting or replacing a file that SQLite has open.
func statFile(path string) (fileState, error) {
	info, err := os.Stat(path)
	if err != nil {
		return fileState{}, err
	}
	return fileState{id: fileID{inode: 1}, size: info.Size()}, nil
}

// statWithTime returns no timestamp, because Windows does not update the modification time of an open file reliably.
func statWithTime(path string) (fileState, error) { return statFile(path) }

// detectNetworkFileSystem describes the drive that contains path, or returns "" if it is local.
func detectNetworkFileSystem(path string) string {
	root, err := windows.UTF16PtrFromString(filepath.VolumeName(path) + `\`)
	if err == nil && windows.GetDriveType(root) == windows.DRIVE_REMOTE {
		return "a network drive"
	}
	return ""
}

// isLockedByOtherProcess is needed only on platforms where an open file can be replaced.
func isLockedByOtherProcess(*os.File, int64) bool { return false }

// unlockedVFS is the name of the SQLite VFS that takes no locks.
const unlockedVFS = "win32-none"

func isWritable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o200 != 0
}

// lockExclusive is a no-op, because Windows cannot rename an open file.
func lockExclusive(string) (unlock func(), err error) { return func() {}, nil }

// inheritOwner is a no-op, because a new file inherits its permissions from its directory.
func inheritOwner(_, _ string) error { return nil }

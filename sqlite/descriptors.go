package sqlite

import (
	"io/fs"
	"os"
	"slices"
	"sync"
)

// openFiles tracks the files that the stores of this process have open.
//
// SQLite uses POSIX locks, which belong to the process. Closing any descriptor of a file
// releases all of the process's locks on it, and another process could then write in the
// middle of a transaction. This package therefore opens a database or its auxiliary files
// only while openFiles is locked, and never closes a file that a connection is using.
var openFiles = fileRegistry{connections: map[*conn]fileSet{}}

// fileRegistry must be locked during each method call, and while a connection opens or closes.
type fileRegistry struct {
	sync.Mutex
	connections map[*conn]fileSet
	descriptors []descriptor
}

// descriptor is a file that this package opened directly, not through SQLite.
type descriptor struct {
	file *os.File
	info fs.FileInfo
}

// fileSet identifies a database, its -wal file and its -shm file, independently of
// the paths used to open them. The entry of a missing file is nil.
type fileSet [3]fs.FileInfo

// statFileSet requires a path with symbolic links resolved, because SQLite creates the auxiliary files next to the link target.
func statFileSet(resolved string) fileSet {
	var set fileSet
	for i, suffix := range []string{"", walSuffix, shmSuffix} {
		if info, err := os.Stat(resolved + suffix); err == nil {
			set[i] = info
		}
	}
	return set
}

// openDescriptor returns a descriptor that only closeUnused may close.
// It reuses an open descriptor of the same file, so that repeated calls do not leak descriptors.
func (r *fileRegistry) openDescriptor(path string, flags int) (*os.File, error) {
	if info, err := os.Stat(path); err == nil {
		for _, cached := range r.descriptors {
			if os.SameFile(cached.info, info) {
				return cached.file, nil
			}
		}
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close() // The Stat error takes precedence.
		return nil, err
	}
	r.descriptors = append(r.descriptors, descriptor{file, info})
	return file, nil
}

// closeUnused closes the descriptors of files that no connection is using.
func (r *fileRegistry) closeUnused() {
	var retained []descriptor
	for _, d := range r.descriptors {
		if r.isInUse(d.info) {
			retained = append(retained, d)
		} else {
			_ = d.file.Close() // Nothing was written to it.
		}
	}
	r.descriptors = retained
}

func (r *fileRegistry) isInUse(file fs.FileInfo) bool {
	for _, set := range r.connections {
		if slices.ContainsFunc(set[:], func(used fs.FileInfo) bool { return os.SameFile(used, file) }) {
			return true
		}
	}
	return false
}

// hasMismatch reports whether a connection combines some of the requested files with different
// files. It is the in-process part of hasFileMismatch, because a process cannot detect its own locks.
func (r *fileRegistry) hasMismatch(requested fileSet) bool {
	for _, set := range r.connections {
		var shares, differs bool
		for i, used := range set {
			if os.SameFile(used, requested[i]) {
				shares = true
			} else if used != nil {
				differs = true
			}
		}
		if shares && differs {
			return true
		}
	}
	return false
}

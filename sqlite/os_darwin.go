package sqlite

import "golang.org/x/sys/unix"

func statFile(path string) (fileState, error) {
	var info unix.Stat_t
	err := unix.Stat(path, &info)
	return fileState{fileID{uint64(info.Dev), info.Ino}, info.Size, info.Mtim.Nano()}, err
}

func statWithTime(path string) (fileState, error) { return statFile(path) }

// detectNetworkFileSystem returns the type of the file system that contains path, or "" if it is local.
func detectNetworkFileSystem(path string) string {
	var info unix.Statfs_t
	if unix.Statfs(path, &info) != nil || info.Flags&unix.MNT_LOCAL != 0 {
		return ""
	}
	return unix.ByteSliceToString(info.Fstypename[:])
}

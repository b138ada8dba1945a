package sqlite

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// statFile returns a file's id and size. It requests no timestamps: after they are read, the
// kernel updates them on the file's next write, and the next sync must also write the inode.
func statFile(path string) (fileState, error) { return callStatx(path, 0) }

// statWithTime is only for the database file. Commits do not write to that file, so its timestamps add no commit latency.
func statWithTime(path string) (fileState, error) { return callStatx(path, unix.STATX_MTIME) }

func callStatx(path string, extraMask int) (fileState, error) {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_SIZE|extraMask, &info)
	if err == unix.ENOSYS || err == unix.EPERM { // An old kernel, or a sandbox that filters statx.
		var old unix.Stat_t
		err = unix.Stat(path, &old)
		return fileState{fileID{old.Dev, old.Ino}, old.Size, old.Mtim.Nano()}, err
	}
	id := fileID{unix.Mkdev(info.Dev_major, info.Dev_minor), info.Ino}
	return fileState{id, int64(info.Size), info.Mtime.Sec*1e9 + int64(info.Mtime.Nsec)}, err
}

// detectNetworkFileSystem returns the type of the file system that contains path, or "" if it is local.
func detectNetworkFileSystem(path string) string {
	var info unix.Statfs_t
	if unix.Statfs(path, &info) != nil {
		return ""
	}
	if info.Type != unix.FUSE_SUPER_MAGIC {
		return lookUpNetworkFileSystem(uint32(info.Type))
	}
	state, _ := statFile(path)
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return findRemoteFUSEType(string(mounts), fmt.Sprintf("%d:%d", unix.Major(state.id.device), unix.Minor(state.id.device)))
}

func lookUpNetworkFileSystem(magic uint32) string {
	return map[uint32]string{
		unix.NFS_SUPER_MAGIC: "nfs", unix.SMB_SUPER_MAGIC: "smb", unix.SMB2_SUPER_MAGIC: "smb", unix.CIFS_SUPER_MAGIC: "cifs",
		unix.V9FS_MAGIC: "9p", unix.AFS_SUPER_MAGIC: "afs", unix.AFS_FS_MAGIC: "afs", unix.CEPH_SUPER_MAGIC: "ceph",
		unix.CODA_SUPER_MAGIC: "coda", unix.OCFS2_SUPER_MAGIC: "ocfs2", 0x01161970: "gfs2", 0x0bd00bd0: "lustre",
		0x47504653: "gpfs", 0x786f4256: "vboxsf", 0x6a656a63: dockerDesktopMount,
	}[magic]
}

// findRemoteFUSEType returns the type of the FUSE mount of device in mountinfo, or "" if that type is known to be local.
func findRemoteFUSEType(mountinfo, device string) string {
	local := []string{"fuseblk", "fuse.fuse-overlayfs", "fuse.gocryptfs", "fuse.encfs", "fuse.bindfs", "fuse.mergerfs"}
	for line := range strings.Lines(mountinfo) {
		mount, source, _ := strings.Cut(line, " - ")
		if fields := strings.Fields(mount); len(fields) > 2 && fields[2] == device {
			if kind, _, _ := strings.Cut(source, " "); !slices.Contains(local, kind) {
				return kind
			}
			return ""
		}
	}
	return "fuse"
}

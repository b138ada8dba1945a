package sqlite

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDetectNetworkFileSystem_RecognizesTypes(t *testing.T) {
	const mounts = "36 1 0:41 / /mnt/remote rw - fuse.sshfs host:/ rw\n37 1 0:42 / /mnt/usb rw shared:1 - fuseblk /dev/sdb1 rw\n"
	for got, expected := range map[*string]string{
		new(lookUpNetworkFileSystem(unix.NFS_SUPER_MAGIC)): "nfs", new(lookUpNetworkFileSystem(unix.EXT4_SUPER_MAGIC)): "", new(detectNetworkFileSystem(t.TempDir())): "",
		new(findRemoteFUSEType(mounts, "0:41")): "fuse.sshfs", new(findRemoteFUSEType(mounts, "0:42")): "", new(findRemoteFUSEType(mounts, "0:43")): "fuse",
	} {
		if *got != expected {
			t.Errorf("got %q, expected %q", *got, expected)
		}
	}
}

func TestUnsafeFileSystemError_IncludesHint(t *testing.T) {
	for magic, expected := range map[uint32]string{0x6a656a63: "named volume", unix.V9FS_MAGIC: "gVisor", unix.NFS_SUPER_MAGIC: "local disk"} {
		kind := lookUpNetworkFileSystem(magic)
		if message := newUnsafeFileSystemError(kind).Error(); kind == "" || !strings.Contains(message, expected) {
			t.Errorf("%x: %s", magic, message)
		}
	}
}

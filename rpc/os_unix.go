//go:build unix

package rpc

import (
	"errors"
	"net"
	"syscall"
)

// listenOwnerOnly creates a socket file that has mode 0600 from its creation.
func listenOwnerOnly(path string) (net.Listener, error) {
	defer syscall.Umask(syscall.Umask(0o177))
	return net.Listen("unix", path)
}

func isConnectionRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

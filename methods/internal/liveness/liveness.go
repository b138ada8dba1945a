// Package liveness detects that a process on this machine has exited, so that its driver lease can end before the TTL.
//
// Whenever the state of a process cannot be determined, it is assumed to be running.
package liveness

import (
	"math"
	"os"
	"sync"
)

// GetNamespace identifies this process's PID namespace. It returns "" on a system that has none.
// Containers can share a hostname and still not see each other's processes.
func GetNamespace() string { return getNamespace() }

var (
	getNamespace = sync.OnceValue(readNamespace)
	getHostname  = sync.OnceValues(os.Hostname)
)

// HasExited reports whether pid has exited on the machine named host. namespace is the GetNamespace of
// the process that recorded pid, or "" if that is unknown.
func HasExited(host, namespace string, pid int64) bool {
	hostname, err := getHostname()
	if err != nil || host == "" || host != hostname || pid <= 0 || pid > math.MaxInt32 {
		return false
	}
	if namespace != "" && namespace != GetNamespace() {
		return false
	}
	return int(pid) != os.Getpid() && hasLocalProcessExited(int(pid))
}

package goalsidecar

import "syscall"

// newProcessGroupAttr isolates the child from the console's Ctrl-C, so that its host can still pause a goal.
func newProcessGroupAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP, HideWindow: true}
}

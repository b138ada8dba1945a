//go:build unix

package goalsidecar

import "syscall"

// newProcessGroupAttr isolates the child from the terminal's SIGINT, so that its host can still pause a goal.
// A new session also has no controlling terminal, so ssh fails instead of prompting for a password.
func newProcessGroupAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

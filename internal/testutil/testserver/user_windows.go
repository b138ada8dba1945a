package testserver

import "syscall"

// dropRootPrivileges does nothing, because pg_ctl restricts its own token on Windows.
func dropRootPrivileges(string) (*syscall.SysProcAttr, error) { return nil, nil }

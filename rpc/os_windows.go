package rpc

import "net"

func listenOwnerOnly(string) (net.Listener, error) {
	return nil, ConfigError("a Unix socket cannot be restricted to its owner on Windows; use ws://127.0.0.1:PORT")
}

func isConnectionRefused(error) bool { return false }

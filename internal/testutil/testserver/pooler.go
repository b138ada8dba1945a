package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// ErrOldPooler means that the installed PgBouncer is older than 1.21, and does not support prepared statements.
var ErrOldPooler = errors.New("this PgBouncer has no support for prepared statements")

// Pooler is a PgBouncer in transaction mode, on loopback.
type Pooler struct {
	Port int
	cmd  *exec.Cmd
}

// The pool has fewer connections than a test has clients, and is round-robin, so that clients do share backends.
const poolerConfig = `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = plain
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`

// StartPooler starts a PgBouncer in front of the server, with or without its support for prepared statements.
func (pg *Postgres) StartPooler(prepared bool) (*Pooler, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer" // On Debian it is not on a regular user's PATH.
	}
	version, err := exec.Command(program, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("PgBouncer is not installed; scripts/test installs it: %w", err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(version), "PgBouncer %d.%d", &major, &minor); err != nil {
		return nil, err
	}
	port, err := findFreePort()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(poolerConfig, pg.Port, port)
	switch canPrepare := major > 1 || minor >= 21; {
	case prepared && !canPrepare:
		return nil, ErrOldPooler
	case prepared:
		config += "max_prepared_statements = 100\n"
	case canPrepare:
		config += "max_prepared_statements = 0\n"
	}
	configPath := filepath.Join(pg.dir, fmt.Sprint("pgbouncer-", port, ".ini"))
	err = errors.Join(
		os.WriteFile(configPath, []byte(config), 0o644),
		os.WriteFile(filepath.Join(pg.dir, "users"), fmt.Appendf(nil, "%q %q\n", "goals", PostgresPassword), 0o644),
	)
	if err != nil {
		return nil, err
	}
	pooler := &Pooler{Port: port, cmd: exec.Command(program, configPath)}
	pooler.cmd.Dir, pooler.cmd.SysProcAttr = pg.dir, pg.processAttributes
	if err := pooler.cmd.Start(); err != nil {
		return nil, err
	}
	return pooler, pooler.waitUntilListening()
}

func (p *Pooler) waitUntilListening() error {
	deadline := time.Now().Add(30 * time.Second)
	for {
		probe, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", p.Port))
		if err == nil {
			return probe.Close()
		}
		if time.Now().After(deadline) {
			p.Close()
			return fmt.Errorf("PgBouncer did not start: %w", err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Close stops the pooler.
func (p *Pooler) Close() {
	_ = p.cmd.Process.Kill() // It may have exited already.
	_ = p.cmd.Wait()         // This only reports the kill.
}

package testserver

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// PostgresPassword is the password of every test server.
const PostgresPassword = "s3cret-for-tests"

// Postgres is a temporary server on loopback.
type Postgres struct {
	Port   int
	binDir string
	dir    string
	// processAttributes select the user that the server runs as.
	processAttributes *syscall.SysProcAttr
}

// StartPostgres creates a cluster and starts it.
func StartPostgres() (*Postgres, error) {
	pg, err := newPostgres()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(pg.dir, "password"), []byte(PostgresPassword), 0o644); err != nil {
		return nil, err
	}
	if _, err := pg.Run("initdb", "-D", "data", "-U", "goals", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return nil, err
	}
	return pg, pg.RunPgCtl("start", "fast")
}

// StartStandby starts a streaming replica of this server.
func (pg *Postgres) StartStandby() (*Postgres, error) {
	standby, err := newPostgres()
	if err != nil {
		return nil, err
	}
	if _, err := standby.Run("pg_basebackup", "-p", strconv.Itoa(pg.Port), "-D", "data", "-R", "--checkpoint=fast", "--no-sync"); err != nil {
		return nil, err
	}
	return standby, standby.RunPgCtl("start", "fast")
}

// newPostgres selects the binaries, a data directory and a port for a server.
func newPostgres() (*Postgres, error) {
	bin, err := findPostgresBinDir()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "goal-pg-")
	if err != nil {
		return nil, err
	}
	pg := &Postgres{binDir: bin, dir: dir}
	pg.processAttributes, err = dropRootPrivileges(dir)
	if err != nil {
		return nil, err
	}
	pg.Port, err = findFreePort()
	return pg, err
}

// findPostgresBinDir returns $POSTGRES_BIN, or else Debian's installation directory, or else the directory of initdb on PATH.
func findPostgresBinDir() (string, error) {
	if bin := os.Getenv("POSTGRES_BIN"); bin != "" {
		return bin, nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); found != nil {
		return filepath.Dir(found[len(found)-1]), nil
	}
	onPath, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL is not installed; scripts/test installs it")
	}
	return filepath.Dir(onPath), nil
}

func findFreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// ReplacePort returns url with the server's port replaced by port.
func (pg *Postgres) ReplacePort(port int, url string) string {
	return strings.Replace(url, fmt.Sprint(":", pg.Port, "/"), fmt.Sprint(":", port, "/"), 1)
}

// Run runs one of PostgreSQL's programs against the server.
func (pg *Postgres) Run(program string, args ...string) (string, error) {
	cmd := exec.Command(filepath.Join(pg.binDir, program), args...)
	cmd.Dir, cmd.SysProcAttr = pg.dir, pg.processAttributes
	cmd.Env = append(os.Environ(), "PGHOST=127.0.0.1", "PGPORT="+strconv.Itoa(pg.Port), "PGUSER=goals", "PGPASSWORD="+PostgresPassword)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return string(output), nil
}

// RunPgCtl runs a pg_ctl action with a shutdown mode, and waits for it.
func (pg *Postgres) RunPgCtl(action, mode string) error {
	options := fmt.Sprintf("-p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c max_connections=200", pg.Port)
	_, err := pg.Run("pg_ctl", action, "-D", "data", "-w", "-m", mode, "-l", "log", "-o", options)
	return err
}

// NewDatabase creates an empty database and returns its URL.
func (pg *Postgres) NewDatabase(name string) (string, error) {
	_, err := pg.Run("createdb", name)
	return fmt.Sprintf("postgres://goals:%s@127.0.0.1:%d/%s?sslmode=disable", PostgresPassword, pg.Port, name), err
}

// Close stops the server and deletes its data.
func (pg *Postgres) Close() error {
	return errors.Join(pg.RunPgCtl("stop", "immediate"), os.RemoveAll(pg.dir))
}

// IsPostgresInstalled reports whether StartPostgres can find the server's binaries.
func IsPostgresInstalled() bool {
	_, err := findPostgresBinDir()
	return err == nil
}

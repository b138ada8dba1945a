package sqlite

import (
	"os"
	"runtime"
)

// walIndexHeader is the start of the -shm file: both copies of the WAL index header. Every commit of
// any process changes it before the commit returns. See https://sqlite.org/walformat.html.
type walIndexHeader [96]byte

// readWALIndexHeader returns the zero value, which is never a valid header, if shm cannot be read.
func readWALIndexHeader(shm *os.File) walIndexHeader {
	var header walIndexHeader
	if _, err := shm.ReadAt(header[:], 0); err != nil { // A nil file also returns an error.
		return walIndexHeader{}
	}
	return header
}

// refreshForRead calls refreshHead unless the WAL index header proves that nothing was committed since the last call.
// Querying SQLite acquires and releases a lock, which would be a sixth of the latency of a read.
func (s *Store) refreshForRead() error {
	// SQLite writes the header through mapped memory. On Windows and network file systems, a file read may return stale data.
	if runtime.GOOS == "windows" || s.options.AllowNetwork {
		return s.refreshHead()
	}
	// The header is read first, so that the next call detects a commit that is concurrent with the refresh.
	header := readWALIndexHeader(s.shmFile)
	if header != (walIndexHeader{}) && header == s.refreshedAt && s.dataVersion != 0 {
		return nil
	}
	s.refreshedAt = walIndexHeader{}
	if err := s.refreshHead(); err != nil {
		return err
	}
	s.refreshedAt = header
	return nil
}

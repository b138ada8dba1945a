package sqlite

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// fileHeader is the first headerBytes of a database file, or all of a shorter file. See https://sqlite.org/fileformat2.html.
type fileHeader []byte

const headerBytes = 100

var (
	errNotADatabase = errors.New("the file is not a database; choose another path, " +
		"or if it was one, replace it from a backup with goal-sidecar restore FILE")
	errForeignDatabase = errors.New("the file is another program's SQLite database, not goal-sidecar's; choose another path")
)

func readHeader(file *os.File) (fileHeader, error) {
	return io.ReadAll(io.NewSectionReader(file, 0, headerBytes))
}

// readUint32 returns the big-endian integer at offset, or 0 if the header is incomplete.
func (h fileHeader) readUint32(offset int) int64 {
	if len(h) < headerBytes {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[offset:]))
}

func (h fileHeader) usesWAL() bool { return len(h) == headerBytes && h[18] == 2 }

// changeCounter is incremented when SQLite writes the first page.
func (h fileHeader) changeCounter() int64 { return h.readUint32(24) }

func (h fileHeader) formatVersion() int64 { return h.readUint32(60) }

// fileSize is the page size multiplied by the page count.
func (h fileHeader) fileSize() int64 { return (h.readUint32(16) >> 16) * h.readUint32(28) }

// checkApplicationID returns an error unless the file is a goal-sidecar database.
func (h fileHeader) checkApplicationID() error {
	if len(h) < headerBytes || string(h[:16]) != "SQLite format 3\x00" {
		return errNotADatabase
	}
	if h.readUint32(68) != applicationID {
		return errForeignDatabase
	}
	return nil
}

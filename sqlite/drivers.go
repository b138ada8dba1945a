package sqlite

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func (t *tx) ListDrivers(sessions []string) ([]core.DriverRecord, error) {
	// A lease that expires 60 s or more from now was written before the clock was set back, and is ignored.
	const sql = "SELECT CAST(data AS BLOB) FROM drivers WHERE session = ?1 AND expires > ?2 AND expires < ?2 + 60000"
	var found []core.DriverRecord
	now, data := time.Now().UnixMilli(), make(row, 1)
	for _, session := range sessions {
		err := t.store.conn.forEachRow(sql, data, func() bool {
			found = append(found, core.DriverRecord{Session: session, Data: asBytes(data[0])})
			return false
		}, session, now)
		if err != nil {
			return nil, t.store.handleError(err)
		}
	}
	return found, nil
}

func (t *tx) SetDriver(record core.DriverRecord) error {
	if record.TTL == 0 {
		return t.store.handleError(t.store.conn.execPrepared("DELETE FROM drivers WHERE session = ?", record.Session))
	}
	const sql = "INSERT OR REPLACE INTO drivers (session, expires, data) VALUES (?, ?, CAST(? AS TEXT))"
	return t.store.handleError(t.store.conn.execPrepared(sql, record.Session, time.Now().Add(record.TTL).UnixMilli(), record.Data))
}

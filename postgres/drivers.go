package postgres

import "github.com/goal-sidecar/goal-sidecar/core"

type driverRow struct {
	Session string `json:"session"`
	// TTLMicros is the lease TTL in microseconds.
	TTLMicros int64  `json:"life"`
	Data      string `json:"data"`
}

func (t *tx) ListDrivers(sessions []string) ([]core.DriverRecord, error) {
	if len(sessions) == 0 {
		return nil, nil
	}
	var names []string
	for _, session := range sessions {
		names = append(names, sessionEscaper.Replace(session))
	}
	const sql = `SELECT session, data FROM goal_drivers
		WHERE session = ANY (ARRAY(SELECT json_array_elements_text($1))) AND expires > clock_timestamp()`
	var found []core.DriverRecord
	err := t.queryWithTimeout(t.store.timeout, false, newStatement(sql, names).withVisitor(func(r row) {
		found = append(found, core.DriverRecord{Session: r.getSession(0), Data: decodeText(r[1])})
	}))
	return found, err
}

func (t *tx) SetDriver(record core.DriverRecord) error {
	driver := driverRow{sessionEscaper.Replace(record.Session), record.TTL.Microseconds(), encodeText(record.Data)}
	t.pending.Drivers = append(t.pending.Drivers, driver)
	return nil
}

package storetest

import (
	"maps"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// longTTL is longer than any test.
const longTTL = 50 * time.Second

func newDriverRecord(session, data string, ttl time.Duration) core.DriverRecord {
	return core.DriverRecord{Session: session, Data: []byte(data), TTL: ttl}
}

// setDrivers commits records through store a.
func (f *fixture) setDrivers(records ...core.DriverRecord) {
	f.Helper()
	tx := f.beginWrite(f.a)
	for _, r := range records {
		f.requireNoError(tx.SetDriver(r))
	}
	f.requireNoError(tx.Commit())
}

// readDrivers returns the driver data of each session that has a record, read through store b.
func (f *fixture) readDrivers(sessions ...string) map[string]string {
	f.Helper()
	records, err := f.beginRead(f.b).ListDrivers(sessions)
	f.requireNoError(err)
	found := map[string]string{}
	for _, r := range records {
		found[r.Session] = string(r.Data)
	}
	if len(found) != len(records) {
		f.Errorf("a session has two records: %+v", records)
	}
	return found
}

func (f *fixture) assertDrivers(expected map[string]string, sessions ...string) {
	f.Helper()
	if got := f.readDrivers(sessions...); !maps.Equal(got, expected) {
		f.Errorf("got drivers %q, expected %q", got, expected)
	}
}

func testDriverReplaceAndRemove(f *fixture) {
	f.setDrivers(newDriverRecord("x", "1", longTTL), newDriverRecord("y", "2", longTTL), newDriverRecord("z", "3", longTTL))
	f.assertDrivers(map[string]string{"x": "1", "y": "2"}, "x", "y", "other")
	f.assertDrivers(nil)
	f.setDrivers(newDriverRecord("x", "4", longTTL), newDriverRecord("x", "5", longTTL), newDriverRecord("y", "", 0), newDriverRecord("other", "", 0))
	f.assertDrivers(map[string]string{"x": "5", "z": "3"}, "x", "y", "z", "other")
	f.assertLog("")
	if head := f.beginRead(f.b).Head(); head.Position != 0 {
		f.Errorf("a driver's record moved the head to %d", head.Position)
	}
}

func testDriverLeaseExpiry(f *fixture) {
	f.setDrivers(newDriverRecord("x", "1", longTTL), newDriverRecord("y", "2", longTTL))
	f.setDrivers(newDriverRecord("x", "1", 20*time.Millisecond))
	deadline := time.Now().Add(10 * time.Second)
	for len(f.readDrivers("x")) > 0 && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
	f.assertDrivers(map[string]string{"y": "2"}, "x", "y")
	f.setDrivers(newDriverRecord("x", "3", longTTL))
	f.assertDrivers(map[string]string{"x": "3"}, "x")
}

func testDriverSpecialSessionNames(f *fixture) {
	expected := map[string]string{}
	var sessions []string
	for _, session := range []string{"s", "S", "s\x00", "s\x00a", "s\x01", `s\`, `{"a",b}'`, "NULL", "é😀"} {
		expected[session] = "of " + session
		sessions = append(sessions, session)
		f.setDrivers(newDriverRecord(session, expected[session], longTTL))
	}
	f.assertDrivers(expected, sessions...)
	f.setDrivers(newDriverRecord("s\x00", "", 0))
	delete(expected, "s\x00")
	f.assertDrivers(expected, sessions...)
}

func testReadTxRejectsSetDriver(f *fixture) {
	f.setDrivers(newDriverRecord("x", "1", longTTL))
	for _, ttl := range []time.Duration{longTTL, 0} {
		tx := f.beginRead(f.a)
		f.assertStoreFailed("SetDriver", tx.SetDriver(newDriverRecord("x", "2", ttl)))
		f.assertStoreFailed("Commit after a rejected SetDriver", tx.Commit())
	}
	f.assertDrivers(map[string]string{"x": "1"}, "x")
}

func testSetDriverIsTransactional(f *fixture) {
	f.setDrivers(newDriverRecord("x", "1", longTTL))
	beginChanges := func() core.Tx {
		tx := f.beginWrite(f.a)
		f.requireNoError(tx.SetDriver(newDriverRecord("x", "", 0)))
		f.requireNoError(tx.SetDriver(newDriverRecord("y", "2", longTTL)))
		f.requireNoError(tx.Append(newRecord("y", 1)))
		f.assertDrivers(map[string]string{"x": "1"}, "x", "y")
		return tx
	}
	tx := beginChanges()
	tx.Rollback()
	f.assertStoreFailed("SetDriver after Rollback", tx.SetDriver(newDriverRecord("y", "3", longTTL)))
	f.commitRecords(f.a, newRecord("x", 1))
	f.assertDrivers(map[string]string{"x": "1"}, "x", "y")

	f.requireNoError(beginChanges().Commit())
	f.assertDrivers(map[string]string{"y": "2"}, "x", "y")
	f.assertLog("x1 y1")
}

package archive

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

const (
	createData = `{"kind":"goal/change","version":1,"operation":"create","goal":{"id":"goal-1","revision":1,"objective":"Ship \u00e9",` +
		`"phase":"active","maxGoalRounds":5},"roundsStarted":0,"createdAt":1000,"updatedAt":1000}`
	roundData = `{"goalId":"goal-1","revision":1,"round":1}`

	// These are lines of a DeepSeek Harness log.
	harnessHeader = `{"type":"session","version":0,"id":"s","createdAt":1000,"delegationDepth":0}` + "\n"
	harnessCreate = `{"type":"goal/change","seq":0,"time":1000,"data":` + createData + "}\n"
	harnessRound  = `{"type":"user/message","seq":1,"time":2000,"data":{"source":{"kind":"goal","goalId":"goal-1","revision":1,"round":1}}}` + "\n"

	// These are the same two events in an export.
	exportedCreate = `{"session":"s","seq":1,"time":1000,"actor":"host","type":"goal/change","data":` + createData + "}\n"
	exportedRound  = `{"session":"s","seq":2,"time":2000,"actor":"host","type":"goal/round","data":` + roundData + "}\n"
)

func newEmptyStore(t *testing.T) core.Store {
	t.Helper()
	store, err := sqlite.New(filepath.Join(t.TempDir(), "goals.db"), sqlite.Options{Mode: store.MayCreate})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func importIntoNewStore(t *testing.T, file, session string) (core.Store, ImportResult) {
	t.Helper()
	store := newEmptyStore(t)
	result, err := Import(store, strings.NewReader(file), session, func(int64) {})
	if err != nil {
		t.Fatal(err)
	}
	return store, *result
}

func assertExport(t *testing.T, store core.Store, expected string) {
	t.Helper()
	var got strings.Builder
	_, err := Export(store, "", &got, func(int64) {})
	end := fmt.Sprintf(`{"export":"end","lines":%d,"sha256":"%x"}`, strings.Count(expected, "\n"), sha256.Sum256([]byte(expected)))
	expected = `{"export":"start","format":3}` + "\n" + expected + end + "\n"
	if err != nil || got.String() != expected {
		t.Errorf("exported, with error %v:\n%s\nexpected:\n%s", err, &got, expected)
	}
}

func TestImport_ReadsDSHLog(t *testing.T) {
	const chat = `{"type":"user/message","data":{"source":{"kind":"user"}}}` + "\n" +
		`{"type":"user/message","data":"text"}` + "\n" +
		`{"type":"tool/result","data":{"text":"\ud800","text":"a repeated key"}}` + "\n"
	const both = exportedCreate + exportedRound
	renamed := strings.ReplaceAll(both, `"session":"s"`, `"session":"mine"`)
	noTimes := strings.NewReplacer(`"time":1000,`, "", `"time":2000,`, "")
	secondSession := strings.Replace(harnessHeader, `"s"`, `"t"`, 1)
	for name, c := range map[string]struct {
		file, session, expected string
		result                  ImportResult
	}{
		"with chat messages": {harnessHeader + harnessCreate + chat + harnessRound, "", both, ImportResult{Sessions: 1, Events: 2, SkippedLines: 3}},
		"compressed":         {encodeZstdFrames(t, harnessHeader, harnessCreate, harnessRound), "", both, ImportResult{Sessions: 1, Events: 2}},
		"renamed":            {harnessHeader + harnessCreate + harnessRound, "mine", renamed, ImportResult{Sessions: 1, Events: 2}},
		"no header":          {harnessCreate + harnessRound, "mine", renamed, ImportResult{Sessions: 1, Events: 2}},
		"no goal":            {harnessHeader + chat, "", "", ImportResult{SkippedLines: 3}},
		"no times": {
			noTimes.Replace(harnessHeader + harnessCreate + harnessRound), "",
			strings.Replace(both, `"time":2000`, `"time":1000`, 1), ImportResult{Sessions: 1, Events: 2},
		},
		"truncated last line": {
			harnessHeader + harnessCreate + harnessRound[:50] + "\r\n\r\n", "",
			exportedCreate, ImportResult{Sessions: 1, Events: 1, TruncatedLine: 3},
		},
		"concatenated logs": {
			harnessHeader + harnessCreate + secondSession + harnessCreate, "",
			exportedCreate + strings.Replace(exportedCreate, `"s"`, `"t"`, 1), ImportResult{Sessions: 2, Events: 2, SkippedLines: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, result := importIntoNewStore(t, c.file, c.session)
			if result != c.result {
				t.Errorf("got %+v, expected %+v", result, c.result)
			}
			assertExport(t, store, c.expected)
		})
	}
}

func TestImport_InvalidDSHLogReportsLineAndStoresNothing(t *testing.T) {
	const start = harnessHeader + harnessCreate
	store := newEmptyStore(t)
	for expected, file := range map[string]string{
		"line 1: the log has no header":   harnessCreate,
		"line 3: not an event":            start + harnessRound[:50] + "\n" + harnessRound,
		"line 3: a goal message's source": start + strings.Replace(harnessRound, `"round":1`, `"round":"1"`, 1),
		"line 4: round 2 follows":         start + "\n" + strings.Replace(harnessRound, `"round":1`, `"round":2`, 1),
	} {
		_, err := Import(store, strings.NewReader(file), "", func(int64) {})
		if err == nil || !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("got %v, expected %s", err, expected)
		}
		assertExport(t, store, "")
	}
}

func TestImport_ErrorNamesMisspelledSession(t *testing.T) {
	file := exportedCreate + strings.Replace(exportedRound, `"s"`, `"S"`, 1)
	_, err := Import(newEmptyStore(t), strings.NewReader(file), "", func(int64) {})
	if !strings.Contains(fmt.Sprint(err), `seq 2 follows seq 0, in session "S"`) {
		t.Errorf("got %v", err)
	}
}

func TestExportDSH_CountsOmittedDataAndRoundTrips(t *testing.T) {
	const report = `{"session":"s","seq":3,"time":3000,"actor":"host","type":"goal/report","data":{"goalId":"goal-1","round":1,"tokens":7}}` + "\n"
	withNote := strings.TrimSuffix(exportedCreate, "}\n") + `,"meta":{"note":"Go"}}` + "\n"
	store, _ := importIntoNewStore(t, withNote+exportedRound+report, "")
	var log, secondExport strings.Builder
	omitted, err := ExportDSH(store, "s", &log, false)
	if err != nil || !reflect.DeepEqual(omitted.OmittedCounts, OmittedCounts{Events: map[string]int{core.ReportEvent: 1}, Annotated: 1}) {
		t.Fatalf("omitted %+v, %v", omitted, err)
	}
	const roundStart = `{"type":"turn/start","seq":1,"time":2000,"data":{"turn":1}}` + "\n" +
		`{"type":"step/start","seq":2,"time":2000,"data":{"turn":1,"step":1}}` + "\n" +
		`{"type":"user/message","seq":3,"time":2000,"data":{"content":[{"type":"text","text":"Goal round 1."}],` +
		`"source":{"kind":"goal","goalId":"goal-1","revision":1,"round":1},"role":"user","id":"`
	const roundEnd = `"},"surfaceOp":"append"}` + "\n" +
		`{"type":"step/end","seq":4,"time":2000,"data":{"turn":1,"step":1}}` + "\n" +
		`{"type":"turn/end","seq":5,"time":2000,"data":{"turn":1,"reason":{"kind":"completed"}}}` + "\n"
	cwd, _ := os.Getwd()
	header := strings.Replace(harnessHeader, `"delegationDepth"`, fmt.Sprintf(`"cwd":%q,"delegationDepth"`, cwd), 1)
	if !strings.HasPrefix(log.String(), header+harnessCreate+roundStart) || !strings.HasSuffix(log.String(), roundEnd) {
		t.Errorf("exported:\n%s", &log)
	}

	readBack, _ := importIntoNewStore(t, log.String(), "")
	assertExport(t, readBack, exportedCreate+exportedRound)
	if _, err := ExportDSH(readBack, "s", &secondExport, false); err != nil || secondExport.String() != log.String() {
		t.Errorf("a second export differs, with error %v:\n%s", err, &secondExport)
	}
}

func TestExportDSH_WritesNothingOnError(t *testing.T) {
	const repaired = exportedCreate +
		`{"session":"s","seq":2,"time":0,"actor":"host","type":"goal/round","dataBase64":"eyJ0b3Ju"}` + "\n" +
		`{"session":"s","seq":3,"time":3000,"actor":"user","type":"goal/repair","data":{"setAsideFrom":2,"revision":3,"repairedAt":3000,"reason":"torn"}}` + "\n"
	store, _ := importIntoNewStore(t, repaired, "")
	assertExport(t, store, repaired)
	for session, expected := range map[string]string{"s": "fork it through seq 1", "absent": "has no events"} {
		var log strings.Builder
		_, err := ExportDSH(store, session, &log, true)
		if !strings.Contains(fmt.Sprint(err), expected) || log.Len() > 0 {
			t.Errorf("%s: got %v and %q, expected %s", session, err, &log, expected)
		}
	}
}

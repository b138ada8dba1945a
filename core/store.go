package core

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"
)

// FormatVersion is the log format that this build writes, and the newest that it reads.
const FormatVersion = 3

// Latest is the Query.Through that reads a session to its end.
const Latest = math.MaxInt64

// Values of Record.Phase besides the four phases.
const (
	// NoGoal marks a session without a current goal.
	NoGoal Phase = "none"
	// UnknownPhase marks a row that was not inserted by goal-sidecar.
	UnknownPhase Phase = ""
)

// Record is one row of the log. It is opaque to the store.
type Record struct {
	// Position is the record's index in the store's global write order. The store assigns it.
	Position int64
	Session  string
	Seq      int64
	Type     string
	Data     []byte
	// Meta is nil when there is none.
	Meta  []byte
	Time  int64
	Actor Actor
	// RequestKey is the idempotency key of the call that wrote the record, or "".
	RequestKey string
	// RequestHash is the hash of that call's params. It detects reuse of the key by a different call.
	RequestHash string
	// Copied marks an event written by a fork or import. Watchers get no per-event notification for it.
	Copied bool
	// Phase is the session's phase after this event. It is only an index for listings, and is not read back.
	Phase Phase
	// Stamp distinguishes records that have the same session and seq, as can happen after a restore. The store assigns it, and may leave it 0.
	Stamp int64
}

// SessionHead identifies the latest event of a session. The zero value means that the session has no events.
type SessionHead struct{ Seq, Stamp int64 }

// SessionHead returns the head of a session whose latest event is r.
func (r *Record) SessionHead() SessionHead { return SessionHead{r.Seq, r.Stamp} }

// Size estimates the cost of reading and replaying r, in bytes.
func (r *Record) Size() int64 {
	const fixed = 100
	return int64(fixed + len(r.Data) + len(r.Meta))
}

// Query selects the events of one session with After < seq <= Through.
type Query struct {
	Session string
	After   int64
	Through int64
	// ReplayFieldsOnly allows the store to populate only the fields that replay needs: Seq, Type, Data, Meta and Stamp.
	ReplayFieldsOnly bool
	// Limit, if nonzero, is the maximum number of records that the caller will consume. It is only an optimization hint.
	Limit int
}

// Candidate is a session that may match a listing, with the position of its latest event.
type Candidate struct {
	Session  string
	Position int64
}

// CandidateQuery selects the sessions whose latest record has one of Phases.
type CandidateQuery struct {
	Phases []Phase
	// Recent sorts by descending Position. Otherwise the order is bytewise by Session.
	Recent bool
	// After is the exclusive pagination cursor in that order.
	After Candidate
	Limit int
}

// DriverRecord is a driver's lease, with its latest heartbeat in Data. It is stored outside the log, and is never replayed.
type DriverRecord struct {
	Session string
	Data    []byte
	// TTL is the time until the lease expires. A store shared by several machines uses its own clock. It is not read back.
	TTL time.Duration
}

// Head identifies the end of a store's log. A store sets either Position or Snapshot.
type Head struct {
	// Position is the latest event's Position, in a store that serializes its writers.
	Position int64
	// Snapshot identifies the visible commits, in a store where commits can become visible out of order.
	Snapshot string
	// Generation changes when the store detects that its log was replaced.
	Generation int64
}

// WatchSet is the set of sessions that have watchers.
type WatchSet struct {
	All      bool
	Sessions iter.Seq[string]
}

// SessionUpdate describes the new events of one session.
type SessionUpdate struct {
	Session string
	// FirstSeq is the seq of the first new event, and Position is the position of the last.
	FirstSeq, Position int64
}

// ErrRetry means that the Tx wrote nothing and should be retried from Begin. Either the store must
// reconnect, or an optimistic assumption failed (see Store.Begin) and will not be made on the retry.
var ErrRetry = errors.New("the transaction was interrupted and wrote nothing; try again")

// Store is an append-only log shared by many processes. It has at most one open Tx:
// Begin, CheckIntegrity and Close roll back any that is still open. Only Watch may
// be called concurrently with the other methods.
//
// Errors other than ErrRetry have the code StoreBusy, StoreTooNew or StoreFailed. A store
// has a short lock timeout: it returns StoreBusy, and the caller retries.
type Store interface {
	// Begin opens a transaction. A pessimistic store locks out other writers until it ends.
	// An optimistic store takes no lock, and fails Commit with ErrRetry on a write conflict.
	Begin(write bool) (Tx, error)
	// Watch calls wake once it has started watching, and then soon after each commit by
	// another process, until ctx is done. Spurious wakeups are allowed.
	Watch(ctx context.Context, wake func())
	// CheckIntegrity runs the database's integrity check and returns the problems found.
	CheckIntegrity() ([]string, error)
	Close() error
}

// RecordVisitor receives records in order until it returns false. It may retain a copy of
// the Record, whose slices are not reused, but must not use the Tx.
type RecordVisitor func(*Record) bool

// Tx sees every commit that was acknowledged before Begin, and its own appends. Once its Head is
// non-empty, it reads nothing past that head. Commit, Rollback and any error end the Tx;
// after that, every method that can return an error does so.
type Tx interface {
	// Head returns the end of the log, including this Tx's appends.
	Head() Head
	// ReadEvents visits one session's records in seq order.
	ReadEvents(query Query, visit RecordVisitor) error
	// ListUpdatesSince returns the sessions that other Store instances have written between from and the head, which it may have to
	// fetch first. A snapshot-based store returns only watched sessions, and none if watched is nil or from.Snapshot is empty.
	ListUpdatesSince(from Head, watched *WatchSet) ([]SessionUpdate, error)
	// AssumeSessionHead declares that the caller uses its cached state of session, up to head, without rereading it.
	// Commit fails with ErrRetry if the session's head differs, unless ListUpdatesSince would have reported the change.
	AssumeSessionHead(session string, head SessionHead)
	// Scan visits the whole log grouped by session, least recently written session first.
	Scan(visit RecordVisitor) error
	// FindRequest returns the record with the idempotency key, or nil. It may optimistically
	// return nil without a lookup, provided that Commit fails with ErrRetry if the key exists.
	FindRequest(key string) (*Record, error)
	// ListCandidates returns query.Limit sessions, or fewer only on the last page.
	ListCandidates(query CandidateQuery) ([]Candidate, error)
	// ListCopies returns the other sessions whose first event equals that of session: its forks and its parent.
	ListCopies(session string) ([]string, error)
	// Append adds record, whose slices the store may retain, and sets its Stamp. It fails in a read transaction.
	// record.Seq must be the session's next seq, except that a DeleteEvent may skip ahead.
	Append(record *Record) error
	// Erase removes session's records before the DeleteEvent at seq, their transcripts, and its DriverRecord.
	// After the commit, their text is in none of the files that the store manages. It fails in a read transaction.
	Erase(session string, seq int64) error
	// ListDrivers returns the unexpired leases of sessions. It need not see this Tx's own SetDriver calls.
	ListDrivers(sessions []string) ([]DriverRecord, error)
	// SetDriver replaces a session's lease, or removes it if record.TTL is 0. It fails in a read transaction.
	SetDriver(record DriverRecord) error
	// ReadTranscript returns query.Limit chunks, or fewer only on the last page. It may see commits after the head.
	ReadTranscript(query TranscriptQuery) ([]TranscriptChunk, error)
	// WriteTranscript adds chunk, whose Data the store may retain. A tombstone first removes
	// the round's chunks in its range. The chunk's Seq must then be unused. It fails in a read transaction.
	WriteTranscript(chunk *TranscriptChunk) error

	// Commit ends the Tx. If it returns nil, the reads were current and the appends are durable.
	Commit() error
	// Rollback ends the Tx. It is a no-op if the Tx has already ended.
	Rollback()
}

// lostEvent is the type of the placeholder that a copy has for each event missing from a corrupt log.
const lostEvent = "goal/lost"

// maxLostEvents bounds the placeholders for one gap, so that a forged seq cannot make a copy unbounded.
const maxLostEvents = 100_000

// AppendCopy appends a forked or imported record to a session whose latest event is at seq.
// A repaired log may have gaps, which no store accepts. They are filled with lostEvent,
// so that replaying the copy gives a Fault at the same seq as the original.
func AppendCopy(tx Tx, seq int64, record Record) error {
	if record.Type == DeleteEvent {
		seq = record.Seq - 1 // The gap before a deletion is intentional.
	}
	if record.Seq-seq > maxLostEvents {
		return Errorf(TooLarge, "more than %d events are missing before seq %d", maxLostEvents, record.Seq)
	}
	for seq++; seq < record.Seq; seq++ {
		lost := Record{
			Session: record.Session, Seq: seq, Type: lostEvent, Data: []byte("{}"),
			Time: record.Time, Actor: Host, Copied: true, Phase: record.Phase,
		}
		if err := tx.Append(&lost); err != nil {
			return err
		}
	}
	record.Copied = true
	return tx.Append(&record)
}

// CheckFormat returns StoreTooNew if format is above FormatVersion. location names the store in the message.
func CheckFormat(location string, format int64) error {
	if format > FormatVersion {
		return Errorf(StoreTooNew, "%s has format version %d, which is newer than this goal-sidecar's %d; upgrade goal-sidecar",
			location, format, FormatVersion)
	}
	return nil
}

// NewBusyError returns the StoreBusy error for the store at location, which another process has locked.
func NewBusyError(location string) error {
	return Errorf(StoreBusy, "%s is locked by another process; nothing was written, and the call is safe to retry", location)
}

package core

// Reading a record costs about as much as replaying it, so a long log is pipelined: one goroutine reads batches
// of this size while another replays them. On two cores that is about 1.5 times as fast as a sequential loop.
const (
	maxBatchRecords = 128
	maxBatchBytes   = 256 << 10
)

// ReplaySession returns the state of session after replaying its events with seq <= through.
func ReplaySession(tx Tx, session string, through int64) (*State, error) {
	state := new(State)
	_, err := state.ReplayFromStore(tx, session, through, Latest)
	return state, err
}

// ReplayFromStore replays the events with s.Seq < seq <= through. It stops after about maxBytes, and then returns finished = false.
func (s *State) ReplayFromStore(tx Tx, session string, through, maxBytes int64) (finished bool, err error) {
	r := replayer{state: s, remainingBytes: maxBytes}
	err = tx.ReadEvents(Query{Session: session, After: s.Seq, Through: through, ReplayFieldsOnly: true}, r.visitRecord)
	if r.batches != nil {
		r.batches <- r.batch
		close(r.batches)
		<-r.done
	}
	return r.remainingBytes > 0, err
}

type replayer struct {
	state          *State
	event          Event
	remainingBytes int64
	recordCount    int
	// batches is nil until maxBatchRecords records have been read. Until then, records are replayed synchronously.
	batches    chan []Record
	done       chan struct{}
	batch      []Record
	batchBytes int
}

func (r *replayer) visitRecord(record *Record) bool {
	r.remainingBytes -= record.Size()
	r.recordCount++
	if r.batches != nil {
		r.enqueueRecord(record)
		return r.remainingBytes > 0
	}
	r.state.Replay(record, &r.event)
	if r.recordCount == maxBatchRecords {
		r.batches, r.done = make(chan []Record, 8), make(chan struct{})
		go r.replayBatches()
	}
	return r.remainingBytes > 0
}

func (r *replayer) enqueueRecord(record *Record) {
	if r.batch == nil {
		r.batch = make([]Record, 0, maxBatchRecords)
	}
	r.batch = append(r.batch, *record)
	r.batchBytes += len(record.Data)
	if len(r.batch) == maxBatchRecords || r.batchBytes > maxBatchBytes {
		r.batches <- r.batch
		r.batch, r.batchBytes = nil, 0
	}
}

func (r *replayer) replayBatches() {
	defer close(r.done)
	for batch := range r.batches {
		for i := range batch {
			r.state.Replay(&batch[i], &r.event)
		}
	}
}

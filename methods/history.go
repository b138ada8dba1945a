package methods

import (
	"cmp"
	"strings"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleHistory(p *schema.HistoryParams) (*schema.HistoryResult, error) {
	limiter := pageLimiter{request: r, limit: p.Size()}
	state, err := r.LoadValid(p.Session)
	if err != nil {
		return nil, err
	}
	var corruptionErr error
	page := &schema.HistoryResult{}
	err = r.Tx().ReadEvents(core.Query{Session: p.Session, After: int64(p.After), Through: state.Seq}, func(record *core.Record) bool {
		const envelopeBytes = 100
		if !limiter.tryAdd(envelopeBytes + len(record.Data) + len(record.Meta)) {
			page.Next = &page.Events[len(page.Events)-1].Seq
			return false
		}
		event, readable := decodeHistoryEvent(record)
		event.SetAside = state.IsQuarantined(record.Seq)
		if !readable && !event.SetAside {
			// The log was modified after this process replayed it.
			r.EvictSession(p.Session)
			corruptionErr = &core.Error{Code: core.LogCorrupt, Seq: record.Seq, Message: "the event is not valid JSON"}
		}
		page.Events = append(page.Events, event)
		return true
	})
	return page, cmp.Or(err, corruptionErr)
}

// decodeHistoryEvent decodes as much of record as possible, and reports whether all of it was valid.
func decodeHistoryEvent(record *core.Record) (schema.HistoryEvent, bool) {
	meta, err := core.DecodeMeta(record.Meta)
	event := schema.HistoryEvent{
		Seq: record.Seq, Time: record.Time, Data: record.Data, Meta: meta,
		Type: strings.ToValidUTF8(record.Type, "\ufffd"), Actor: core.Actor(strings.ToValidUTF8(string(record.Actor), "\ufffd")),
	}
	if !event.Data.IsValid() {
		event.Data = jsontext.Value("null")
		return event, false
	}
	return event, err == nil
}

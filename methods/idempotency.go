package methods

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// findOriginalRequest implements idempotency: it looks up an earlier call with the same requestId, and sets w.original if there is one.
func (w *writer) findOriginalRequest(params writeParams) error {
	id := *params.Writing().RequestID
	// id is first in the key, so that a client's increasing ids are adjacent in the index.
	key, err := json.Marshal([2]string{id, w.session})
	if err != nil {
		return err
	}
	w.requestKey = string(key)
	w.requestHash, err = hashRequest(params)
	if err != nil {
		return err
	}
	record, err := w.Tx().FindRequest(w.requestKey)
	if err != nil || record == nil {
		return err
	}
	if record.RequestHash != w.requestHash {
		return w.wrapConflict(core.Errorf(core.RequestConflict, "requestId %s was already used in this session for a different call", core.Excerpt(id)))
	}
	w.original, err = w.rebuildResult(record)
	return err
}

// hashRequest returns the Record.RequestHash of params. The hash is stored, so a change to the JSON
// of existing params would turn idempotent retries into conflicts.
func hashRequest(params writeParams) (string, error) {
	if tool, ok := params.(*schema.CallToolParams); ok {
		// Arguments is arbitrary raw JSON, so it is canonicalized to make equivalent encodings hash equally.
		canonical := *tool
		canonical.Arguments = tool.Arguments.Clone()
		if len(tool.Arguments) > 0 && canonical.Arguments.Canonicalize() != nil {
			canonical.Arguments = jsontext.Value("false")
		}
		params = &canonical
	}
	hash := sha256.New()
	// These params can have the same JSON as another method's, so the method name is hashed too.
	switch params.(type) {
	case *schema.ChargeParams:
		hash.Write([]byte("charge"))
	case *schema.RejectClaimParams:
		hash.Write([]byte("rejectClaim"))
	case *schema.ReopenParams:
		hash.Write([]byte("reopen"))
	case *schema.DeleteParams:
		hash.Write([]byte("delete"))
	}
	err := json.MarshalWrite(hash, params)
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:12]), err
}

// rebuildResult reconstructs the result of the call that wrote record.
func (w *writer) rebuildResult(record *core.Record) (*writeResult, error) {
	current, err := w.Load(record.Session)
	if err != nil {
		return nil, err
	}
	if current.IsQuarantined(record.Seq) {
		return nil, w.wrapConflict(core.Errorf(core.RequestConflict, "the call with this requestId was set aside by a repair"))
	}
	past := current
	if record.Seq != current.Seq {
		past, err = w.LoadAtRecord(record)
		if err != nil {
			return nil, err
		}
	}
	goal := past.Goal()
	armed := goal != nil && goal.Phase == core.Active && current.Fault == nil && w.IsArmed(record.Session, current) && current.Goal().ID == goal.ID
	original := &writeResult{result: schema.GoalResult{Current: schema.Current{Goal: schema.View(goal, armed), Seq: record.Seq}, Replayed: true}}
	if err := original.event.Decode(record); err != nil {
		return nil, &core.Error{Code: core.LogCorrupt, Seq: record.Seq, Message: err.Error()}
	}
	return original, past.Err()
}

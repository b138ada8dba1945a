package methods

import (
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The method table. Each entry has the name, the store access that the method needs,
// and the handler, whose signature determines the params and result types.
var (
	Get          = defineMethod("goals.get", engine.Reads, request.handleGet, "Read a session's current goal.")
	Mutate       = defineMethod("goals.mutate", engine.Writes, request.handleMutate, "Apply one of the seven operations.")
	StartRound   = defineMethod("goals.startRound", engine.Writes, request.handleStartRound, "Admit and count the next round atomically.")
	ReportRound  = defineMethod("goals.reportRound", engine.Writes, request.handleReportRound, "Report one round's cumulative totals.")
	Charge       = defineMethod("goals.charge", engine.Writes, request.handleCharge, "Add spend to a goal.")
	EndRound     = defineMethod("goals.endRound", engine.Writes, request.handleEndRound, "Record a round's outcome, and evaluate its progress.")
	RejectClaim  = defineMethod("goals.rejectClaim", engine.Writes, request.handleRejectClaim, "Reject the model's claim, with feedback.")
	Tell         = defineMethod("goals.tell", engine.Writes, request.handleTell, "Add a user's feedback, which ends a wait and resumes a goal that needs input.")
	Reopen       = defineMethod("goals.reopen", engine.Writes, request.handleReopen, "Continue a goal that was completed prematurely.")
	Driver       = defineMethod("goals.driver", engine.Reads, request.handleDriver, "Read the status of the session's driver.")
	ReportDriver = defineMethod("goals.reportDriver", engine.Writes, request.handleReportDriver, "Send a heartbeat with the status of this connection's driver.")
	Run          = defineMethod("goals.run", engine.NoStore, handleTransportOnly[*schema.RunParams, schema.RunResult], "Drive a session through callbacks to the host. The response is sent when the run ends.")
	Cancel       = defineMethod("goals.cancel", engine.NoStore, request.handleCancel, "Cancel this connection's run on a session, which pauses the goal.")
	Disarm       = defineMethod("goals.disarm", engine.Reads, request.handleDisarm, "Stop driving a goal, without writing an event.")
	Fork         = defineMethod("goals.fork", engine.Writes, request.handleFork, "Copy a session's history into a new session.")
	Delete       = defineMethod("goals.delete", engine.Writes, request.handleDelete, "Delete a session's events permanently.")
	History      = defineMethod("goals.history", engine.Reads, request.handleHistory, "Read a page of a session's events.")
	List         = defineMethod("goals.list", engine.Reads, request.handleList, "Read a page of the sessions with a goal or a fault.")
	Watch        = defineMethod("goals.watch", engine.Reads, request.handleWatch, "Subscribe to notifications of every later change.")
	Unwatch      = defineMethod("goals.unwatch", engine.Reads, request.handleUnwatch, "End a watch.")
	Tools        = defineMethod("goals.tools", engine.NoStore, request.handleTools, "Describe the model's tools.")
	Context      = defineMethod("goals.context", engine.Reads, request.handleContext, "Return a short, cache-stable statement of the goal for every model request.")
	CallTool     = defineMethod("goals.callTool", engine.Writes, request.handleCallTool, "Run one of the model's tools.")
	Command      = defineMethod("goals.command", engine.Writes, request.handleCommand, "Run a user's /goal command.")
	Initialize   = defineMethod("initialize", engine.NoStore, request.handleInitialize, "Read the server's version and limits, as in LSP.")
	Initialized  = defineMethod("initialized", engine.NoStore, request.handleNoOp, "Accepted and ignored, as in LSP.")
	Shutdown     = defineMethod("shutdown", engine.NoStore, request.handleNoOp, "Respond after every earlier call has completed, as in LSP.")
	Exit         = defineMethod("exit", engine.NoStore, request.handleNoOp, "Close the connection, as in LSP.")
	Discover     = defineMethod("rpc.discover", engine.NoStore, request.handleDiscover, "Return this document.")
)

// The methods for transcripts, which are stored outside the log.
var (
	Transcript       = defineMethod("goals.transcript", engine.Reads, request.handleTranscript, "Read a page of the transcripts of a session's rounds.")
	AppendTranscript = defineMethod("goals.appendTranscript", engine.Writes, request.handleAppendTranscript, "Add entries to a round's transcript.")
)

// Descriptor describes a method without type parameters, for transports and the schema generator.
type Descriptor struct {
	Name    string
	Summary string
	// NewParams returns empty params to decode into.
	NewParams func() schema.Params
	// Result is a nil pointer to the type of the result.
	Result any

	access engine.Access
	handle func(request, schema.Params) (any, error)
}

// Method is a Descriptor with params of type P and a result of type R.
type Method[P schema.Params, R any] struct{ *Descriptor }

var table []*Descriptor

// ListDescriptors returns the descriptor of every method.
func ListDescriptors() []*Descriptor { return table }

// Lookup returns the descriptor of the named method, or nil.
func Lookup(name string) *Descriptor {
	for _, descriptor := range table {
		if descriptor.Name == name {
			return descriptor
		}
	}
	return nil
}

// paramsPointer constrains P to *T, so that defineMethod can allocate params.
type paramsPointer[T any] interface {
	*T
	schema.Params
}

func defineMethod[T any, P paramsPointer[T], R any](name string, access engine.Access, handle func(request, P) (*R, error), summary string) Method[P, R] {
	descriptor := &Descriptor{Name: name, Summary: summary, Result: (*R)(nil), access: access}
	descriptor.NewParams = func() schema.Params { return P(new(T)) }
	descriptor.handle = func(r request, params schema.Params) (any, error) {
		result, err := handle(r, params.(P))
		if err != nil {
			return nil, err
		}
		return result, nil
	}
	table = append(table, descriptor)
	return Method[P, R]{descriptor}
}

// IgnoresParams reports whether the method accepts and ignores any params.
func (descriptor *Descriptor) IgnoresParams() bool {
	_, ignored := descriptor.NewParams().(*schema.Ignored)
	return ignored
}

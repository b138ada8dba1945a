package rpc

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// maxQueuedCalls bounds the calls submitted to the service at once, except that a batch is never split.
	maxQueuedCalls        = 512
	maxBatchResponseBytes = 4 * methods.MaxResponseBytes
	// socketResponseBytes is how much response text is built for a socket before it is flushed.
	socketResponseBytes = 128 << 10
	// bytesPerCall estimates the memory of a call and its response, excluding variable-length text.
	bytesPerCall = 1 << 10
)

// queueMessage queues the calls of one message for executeQueuedCalls.
func (c *connection) queueMessage(message frame) {
	c.callBytes += len(message.body)
	for _, r := range c.parser.parseMessage(message) {
		if isCallbackID(r.id) && r.method == "" {
			if r.inBatch {
				r.Err = newInvalidRequestError("a reply cannot be in a batch")
			}
			// The turn's charges precede this reply, and must be stored before its round ends.
			c.executeQueuedCalls()
			c.runs.deliverReply(r.id, message.body, r.Err)
			// A batch is sent when its last member completes, so a reply inside a batch stays queued.
			if !r.inBatch {
				continue
			}
		}
		r.Tag = r
		shouldQueue := r.Err != nil || c.prepareRequest(r)
		r.params = nil
		if shouldQueue {
			c.calls = append(c.calls, &r.Call)
			c.callBytes += bytesPerCall
		}
	}
}

// canQueueMore reports whether more calls may be queued before execution. Under memory pressure, calls execute in small groups.
func (c *connection) canQueueMore() bool {
	return len(c.calls) < maxQueuedCalls && (c.callBytes <= socketBufferSize || c.memory.tryGrow(c.callBytes))
}

// estimateResponseBytes returns the approximate maximum text size that the service builds for one call of the method.
func estimateResponseBytes(row *methods.Descriptor) int {
	switch row {
	case methods.History.Descriptor, methods.List.Descriptor:
		return schema.MaxPageBytes
	case methods.StartRound.Descriptor, methods.CallTool.Descriptor, methods.Command.Descriptor:
		return core.MaxObjectiveBytes
	default:
		return 0
	}
}

// prepareRequest sets r's call or error. It returns false if r started a run, which responds when it ends.
func (c *connection) prepareRequest(r *request) (shouldQueue bool) {
	row := methods.Lookup(r.method)
	switch {
	case row == methods.Exit.Descriptor:
		c.stopped = true
		if !c.shutdownReceived {
			c.exitedWithoutShutdown.Store(true)
		}
	case c.shutdownReceived:
		r.Err = newInvalidRequestError("only exit may follow shutdown")
		return true
	case row == methods.Shutdown.Descriptor:
		c.shutdownReceived = true
	case row == nil:
		r.Err = newMethodNotFoundError(r.method)
		return true
	}
	params, err := row.Decode(r.params)
	if err != nil {
		r.Err = err
		return true
	}
	switch p := params.(type) {
	case *schema.RunParams:
		// The loop must observe the effects of earlier calls, such as the create that armed the goal.
		c.executeQueuedCalls()
		if err := c.runs.startRun(r, p); err != nil {
			r.Err = err
			return true
		}
		return false
	case *schema.CancelParams:
		c.runs.cancelRun(p.Session)
	}
	r.Call = c.service.Prepare(row, params)
	r.Tag, r.maxResponseBytes = r, estimateResponseBytes(row)
	return true
}

// executeQueuedCalls executes the queued calls and sends their responses.
// The service returns early at its response size limit, so that output is flushed before more is built.
func (c *connection) executeQueuedCalls() {
	// A batch is sent as one message, so its responses stay in memory until its last call completes.
	batchBytes := 0
	for pending := c.calls; len(pending) > 0 && !c.socket.wasEvicted(); {
		// Text is reserved twice: once as the result, and once in encoded form.
		retainedBytes := c.callBytes + batchBytes
		if textBytes := c.estimateTextBytes(pending); textBytes > 0 && c.memory.growOrWait(retainedBytes+2*textBytes) != nil {
			c.stopped = true
			break
		}
		remaining := c.service.Do(pending)
		responseBytes := c.service.ResponseBytes()
		c.recordMemoryUse(retainedBytes + 2*responseBytes)
		c.out.prereservedBytes.Store(int64(batchBytes + 2*responseBytes))
		c.out.flush()
		c.out.prereservedBytes.Store(0)

		last := pending[len(pending)-len(remaining)-1].Tag.(*request)
		if last.inBatch && !last.endsBatch() {
			batchBytes += responseBytes
		} else {
			batchBytes = 0
		}
		if batchBytes >= maxBatchResponseBytes {
			rejectRestOfBatch(remaining)
		}
		c.recordMemoryUse(c.callBytes + batchBytes)
		pending = remaining
	}
	clear(c.calls)
	c.calls, c.callBytes = c.calls[:0], 0
	c.memory.setSize(0)
}

// recordMemoryUse records bytes that are already allocated. Small amounts are ignored, to avoid the limiter's lock.
func (c *connection) recordMemoryUse(bytes int) {
	if bytes <= socketBufferSize {
		bytes = 0
	}
	c.memory.setSize(bytes)
}

// estimateTextBytes returns the approximate maximum text size that one Do builds for a socket. It is 0 on stdio, which reserves no memory.
func (c *connection) estimateTextBytes(calls []*methods.Call) int {
	if c.socket == nil {
		return 0
	}
	maxBytes := 0
	for _, call := range calls {
		maxBytes = max(maxBytes, call.Tag.(*request).maxResponseBytes)
	}
	if maxBytes > 0 && len(calls) > 1 {
		return socketResponseBytes + maxBytes
	}
	return maxBytes
}

func rejectRestOfBatch(calls []*methods.Call) {
	for _, call := range calls {
		if call.Run != nil {
			*call = methods.Call{Err: errResponsesTooLarge, Tag: call.Tag}
		}
		if call.Tag.(*request).endsBatch() {
			return
		}
	}
}

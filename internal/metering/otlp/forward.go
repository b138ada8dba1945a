package otlp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const (
	// maxQueuedExports and maxQueuedBytes bound the queue for a slow collector. As in an exporter, the excess is dropped.
	maxQueuedExports = 4096
	maxQueuedBytes   = 64 << 20
	forwardTimeout   = 10 * time.Second
	forwardAttempts  = 4
	firstRetryDelay  = 250 * time.Millisecond
	// drainTimeout is how long Close waits for the collector to take the queue.
	drainTimeout = 3 * time.Second
)

// Collector is the destination to which the agent would have exported without a Receiver.
type Collector struct {
	// URLs has the full URL of each signal that the collector received. Other signals are not forwarded.
	URLs map[Signal]string
	// DropModelSpans removes opencode's spans of model calls. They contain prompts, and were enabled only for metering.
	DropModelSpans bool
}

// NewCollector returns a Collector that receives every signal under baseURL.
func NewCollector(baseURL string) *Collector {
	urls := map[Signal]string{}
	for _, signal := range []Signal{Logs, Traces, Metrics} {
		urls[signal] = strings.TrimRight(baseURL, "/") + "/v1/" + string(signal)
	}
	return &Collector{URLs: urls}
}

type queuedExport struct {
	signal Signal
	header http.Header
	body   []byte
}

// forwarder sends exports to a Collector in order, in the background, so that a slow collector does not delay metering.
type forwarder struct {
	collector   *Collector
	client      *http.Client
	queuedBytes atomic.Int64
	cancel      context.CancelFunc
	done        chan struct{}

	// mu guards isClosed, and so the closing of queue.
	mu       sync.Mutex
	isClosed bool
	queue    chan queuedExport
}

func startForwarder(collector *Collector) *forwarder {
	ctx, cancel := context.WithCancel(context.Background())
	f := &forwarder{collector: collector, cancel: cancel, done: make(chan struct{}), queue: make(chan queuedExport, maxQueuedExports)}
	// A redirect could carry the collector's credentials to another host.
	f.client = &http.Client{Timeout: forwardTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	go func() {
		defer close(f.done)
		for export := range f.queue {
			f.sendWithRetry(ctx, export)
			f.queuedBytes.Add(-int64(len(export.body)))
		}
	}()
	return f
}

// enqueue keeps the request's headers, which hold the collector's credentials. body is decompressed.
func (f *forwarder) enqueue(signal Signal, header http.Header, body []byte) {
	if f.collector.URLs[signal] == "" {
		return
	}
	header = header.Clone()
	for _, name := range []string{"Connection", "Keep-Alive", "Content-Length", "Content-Encoding", "Accept-Encoding"} {
		header.Del(name)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isClosed && len(f.queue) < cap(f.queue) && f.queuedBytes.Load() < maxQueuedBytes {
		f.queuedBytes.Add(int64(len(body)))
		f.queue <- queuedExport{signal, header, bytes.Clone(body)}
	}
}

func (f *forwarder) close() {
	f.mu.Lock()
	if !f.isClosed {
		f.isClosed = true
		close(f.queue)
	}
	f.mu.Unlock()
	defer f.cancel()
	defer time.AfterFunc(drainTimeout, f.cancel).Stop()
	<-f.done
}

func (f *forwarder) sendWithRetry(ctx context.Context, export queuedExport) {
	if f.collector.DropModelSpans && export.signal == Traces && isJSON(export.header) {
		export.body = dropModelSpans(export.body)
	}
	for attempt := range forwardAttempts {
		if export.body == nil || !f.send(ctx, export) || attempt == forwardAttempts-1 {
			return
		}
		select {
		case <-time.After(firstRetryDelay << attempt):
		case <-ctx.Done():
			return
		}
	}
}

// send makes one attempt, and reports whether it failed in a way that OTLP defines as retryable.
func (f *forwarder) send(ctx context.Context, export queuedExport) (isRetryable bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.collector.URLs[export.signal], bytes.NewReader(export.body))
	if err != nil {
		return false
	}
	request.Header = export.header
	response, err := f.client.Do(request)
	if err != nil {
		return true
	}
	defer response.Body.Close()
	const maxResponseBytes = 64 << 10
	_, _ = io.CopyN(io.Discard, response.Body, maxResponseBytes) // Reading the body lets the connection be reused.
	retryable := []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return slices.Contains(retryable, response.StatusCode)
}

// dropModelSpans returns body without the AI SDK's spans in opencode's scope. It returns nil if body is malformed.
func dropModelSpans(body []byte) []byte {
	if !bytes.Contains(body, []byte(`"ai.`)) {
		return body
	}
	return editArray(body, "resourceSpans", func(resource jsontext.Value) jsontext.Value {
		return editArray(resource, "scopeSpans", func(scope jsontext.Value) jsontext.Value {
			var header struct {
				Scope struct {
					Name string `json:"name"`
				} `json:"scope"`
			}
			if json.Unmarshal(scope, &header, core.LenientJSON) == nil && header.Scope.Name != "opencode" {
				return scope
			}
			return editArray(scope, "spans", func(span jsontext.Value) jsontext.Value {
				var named struct {
					Name string `json:"name"`
				}
				if json.Unmarshal(span, &named, core.LenientJSON) != nil || strings.HasPrefix(named.Name, "ai.") {
					return nil
				}
				return span
			})
		})
	})
}

// editArray applies edit to each element of the array at key in object, and removes the elements for which it returns nil.
// It returns nil if object is malformed or no element remains.
func editArray(object jsontext.Value, key string, edit func(jsontext.Value) jsontext.Value) jsontext.Value {
	var members map[string]jsontext.Value
	var elements, remaining []jsontext.Value
	if json.Unmarshal(object, &members, core.LenientJSON) != nil || json.Unmarshal(members[key], &elements, core.LenientJSON) != nil {
		return nil
	}
	for _, element := range elements {
		if edited := edit(element); edited != nil {
			remaining = append(remaining, edited)
		}
	}
	if remaining == nil {
		return nil
	}
	members[key], _ = json.Marshal(remaining, core.LenientJSON) // Both values consist of JSON that has been validated.
	encoded, _ := json.Marshal(members, core.LenientJSON)
	return encoded
}

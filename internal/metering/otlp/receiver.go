package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// Signal is a type of OpenTelemetry data, and the last segment of its URL path.
type Signal string

// The signals.
const (
	Logs    Signal = "logs"
	Traces  Signal = "traces"
	Metrics Signal = "metrics"
)

const (
	// maxBodyBytes limits a request's body, before and after decompression. opencode's spans hold whole conversations.
	maxBodyBytes = 64 << 20
	// maxConcurrentRequests bounds the number of bodies in memory.
	maxConcurrentRequests = 4
	readTimeout           = 30 * time.Second
	// shutdownTimeout is how long Close waits for requests in progress.
	shutdownTimeout = 2 * time.Second
)

// Options configure a Receiver.
type Options struct {
	Format Format
	// OnRecords receives the records of each export, possibly concurrently.
	// If it returns an error, the agent gets status 503 and sends the export again.
	OnRecords func([]Record) error
	// Collector is the user's own destination, or nil.
	Collector *Collector
}

// Receiver is an OTLP/HTTP server on loopback.
type Receiver struct {
	options   Options
	url       string
	secret    string
	server    *http.Server
	forwarder *forwarder
	// slots is a semaphore of maxConcurrentRequests.
	slots chan struct{}
	// lastExportTime is in Unix nanoseconds.
	lastExportTime atomic.Int64
}

// Listen starts a receiver on a free port. The caller must close it.
func Listen(options Options) (*Receiver, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for telemetry on 127.0.0.1: %w", err)
	}
	r := &Receiver{options: options, secret: rand.Text(), slots: make(chan struct{}, maxConcurrentRequests)}
	r.url = "http://" + listener.Addr().String() + "/" + r.secret
	r.server = &http.Server{Handler: r, ReadTimeout: readTimeout, IdleTimeout: -1, ErrorLog: log.New(io.Discard, "", 0)}
	if options.Collector != nil {
		r.forwarder = startForwarder(options.Collector)
	}
	go func() { _ = r.server.Serve(listener) }() // Serve returns an error when it is closed.
	return r, nil
}

// URL returns the base URL, to which an exporter appends /v1/SIGNAL. Its path is a secret.
func (r *Receiver) URL() string { return r.url }

// HasExport reports whether the signal that has the agent's records has been exported at least once.
func (r *Receiver) HasExport() bool { return r.lastExportTime.Load() != 0 }

// GetIdleTime returns the time since the latest export of the signal that has the agent's records, or 0 if any request is in progress.
func (r *Receiver) GetIdleTime() time.Duration {
	if len(r.slots) > 0 {
		return 0
	}
	return time.Since(time.Unix(0, r.lastExportTime.Load()))
}

// Close finishes the requests in progress, and then delivers what is queued for the user's collector.
func (r *Receiver) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = r.server.Shutdown(ctx) // After a timeout, the next call closes the remaining connections.
	_ = r.server.Close()
	if r.forwarder != nil {
		r.forwarder.close()
	}
}

// ServeHTTP implements http.Handler.
func (r *Receiver) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	secret, signal, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/v1/")
	if subtle.ConstantTimeCompare([]byte(secret), []byte(r.secret)) != 1 || request.Method != http.MethodPost {
		http.NotFound(response, request)
		return
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-request.Context().Done():
		return
	}
	if status, err := r.handleExport(Signal(signal), request); err != nil {
		http.Error(response, err.Error(), status)
		return
	}
	// The response has the request's encoding, and an empty protobuf message has no bytes.
	response.Header().Set("Content-Type", request.Header.Get("Content-Type"))
	if isJSON(request.Header) {
		_, _ = io.WriteString(response, "{}") // The exporter may have exited.
	}
}

// handleExport returns an HTTP status with each error.
func (r *Receiver) handleExport(signal Signal, request *http.Request) (int, error) {
	body, err := readBody(request)
	if errors.Is(err, errTooLarge) {
		return http.StatusRequestEntityTooLarge, err
	}
	if err != nil {
		return http.StatusBadRequest, err
	}
	// Other exports come from programs that inherited the URL, or are signals that have no records.
	if signal == r.options.Format.getSpec().signal && isJSON(request.Header) {
		r.lastExportTime.Store(time.Now().UnixNano())
		records, err := r.options.Format.Parse(body)
		if err != nil {
			return http.StatusBadRequest, err
		}
		if len(records) > 0 {
			if err := r.options.OnRecords(records); err != nil {
				return http.StatusServiceUnavailable, err
			}
		}
	}
	if r.forwarder != nil {
		r.forwarder.enqueue(signal, request.Header, body)
	}
	return http.StatusOK, nil
}

func isJSON(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "application/json")
}

var errTooLarge = errors.New("the request body exceeds 64 MiB")

func readBody(request *http.Request) ([]byte, error) {
	if request.ContentLength > maxBodyBytes {
		return nil, errTooLarge
	}
	var reader io.Reader = request.Body
	switch encoding := request.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		decompressor, err := gzip.NewReader(io.LimitReader(reader, maxBodyBytes))
		if err != nil {
			return nil, err
		}
		reader = decompressor
	default:
		return nil, fmt.Errorf("unsupported Content-Encoding %q", encoding)
	}
	const defaultBufferBytes = 32 << 10
	body := bytes.NewBuffer(make([]byte, 0, max(request.ContentLength+bytes.MinRead, defaultBufferBytes)))
	if _, err := body.ReadFrom(io.LimitReader(reader, maxBodyBytes+1)); err != nil {
		return nil, err
	}
	if body.Len() > maxBodyBytes {
		return nil, errTooLarge
	}
	return body.Bytes(), nil
}

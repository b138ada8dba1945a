package otlp_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

func startReceiver(t *testing.T, options otlp.Options) *otlp.Receiver {
	t.Helper()
	if options.OnRecords == nil {
		options.OnRecords = func([]otlp.Record) error { return nil }
	}
	receiver, err := otlp.Listen(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(receiver.Close)
	return receiver
}

// postExport sends body in chunks, as JSON unless headers, which are name and value pairs, override that. It returns the status.
func postExport(t *testing.T, url string, body []byte, headers ...string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, io.NopCloser(bytes.NewReader(body)))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for index := 0; index < len(headers); index += 2 {
		request.Header.Set(headers[index], headers[index+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func compress(t *testing.T, body []byte) []byte {
	t.Helper()
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	_, err := writer.Write(body)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func TestReceiver_AcceptsOnlyValidExports(t *testing.T) {
	var recordCount atomic.Int64
	receiver := startReceiver(t, otlp.Options{Format: otlp.Gemini, OnRecords: func(records []otlp.Record) error {
		recordCount.Add(int64(len(records)))
		return nil
	}})
	export, logsURL := readExport(t, otlp.Gemini), receiver.URL()+"/v1/logs"
	gzipHeader := []string{"Content-Encoding", "gzip"}
	for name, test := range map[string]struct {
		url             string
		body            []byte
		headers         []string
		status, records int
	}{
		"plain":            {logsURL, export, nil, 200, 3},
		"gzip":             {logsURL, compress(t, export), gzipHeader, 200, 3},
		"wrong secret":     {receiver.URL() + "X/v1/logs", export, nil, 404, 0},
		"another signal":   {receiver.URL() + "/v1/metrics", export, nil, 200, 0},
		"protobuf":         {logsURL, []byte{10, 0}, []string{"Content-Type", "application/x-protobuf"}, 200, 0},
		"truncated":        {logsURL, export[:len(export)-20], nil, 400, 0},
		"invalid gzip":     {logsURL, export, gzipHeader, 400, 0},
		"over 64 MiB":      {logsURL, bytes.Repeat(compress(t, make([]byte, 1<<20)), 65), gzipHeader, 413, 0},
		"unknown encoding": {logsURL, export, []string{"Content-Encoding", "br"}, 400, 0},
	} {
		status := postExport(t, test.url, test.body, test.headers...)
		if records := int(recordCount.Swap(0)); status != test.status || records != test.records {
			t.Errorf("%s: status %d and %d records, expected %d and %d", name, status, records, test.status, test.records)
		}
	}
}

func TestReceiver_RequestsRetryIfRecordsAreRejected(t *testing.T) {
	receiver := startReceiver(t, otlp.Options{Format: otlp.Gemini, OnRecords: func([]otlp.Record) error { return errors.New("full") }})
	if status := postExport(t, receiver.URL()+"/v1/logs", readExport(t, otlp.Gemini)); status != http.StatusServiceUnavailable {
		t.Fatal(status)
	}
}

type collectedExport struct{ path, key, body string }

// startCollector returns a collector that answers with statuses first, and then accepts each export.
func startCollector(t *testing.T, statuses ...int) (url string, exports chan collectedExport) {
	exports = make(chan collectedExport, 10)
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if index := int(requestCount.Add(1)) - 1; index < len(statuses) {
			response.WriteHeader(statuses[index])
			return
		}
		body, _ := io.ReadAll(request.Body)
		exports <- collectedExport{request.URL.Path, request.Header.Get("X-Api-Key"), string(body)}
	}))
	t.Cleanup(server.Close)
	return server.URL, exports
}

func TestForward_DeliversOnlyCollectorsSignalsUnchanged(t *testing.T) {
	url, exports := startCollector(t, http.StatusServiceUnavailable)
	receiver := startReceiver(t, otlp.Options{Format: otlp.Claude, Collector: &otlp.Collector{URLs: map[otlp.Signal]string{otlp.Logs: url + "/custom"}}})
	export := readExport(t, otlp.Claude)
	postExport(t, receiver.URL()+"/v1/traces", []byte("{}"))
	postExport(t, receiver.URL()+"/v1/logs", compress(t, export), "Content-Encoding", "gzip", "X-Api-Key", "key")
	receiver.Close()
	if len(exports) != 1 {
		t.Fatalf("the collector received %d exports, expected 1", len(exports))
	}
	if actual := <-exports; actual != (collectedExport{"/custom", "key", string(export)}) {
		t.Fatalf("the collector received %.200s", actual)
	}
}

func TestForward_DropsModelSpansThatUserDidNotEnable(t *testing.T) {
	for _, shouldDrop := range []bool{false, true} {
		url, exports := startCollector(t)
		collector := otlp.NewCollector(url + "/")
		collector.DropModelSpans = shouldDrop
		receiver := startReceiver(t, otlp.Options{Format: otlp.Opencode, Collector: collector})
		const ownProgram = `{"resourceSpans":[{"scopeSpans":[{"scope":{"name":"ai"},"spans":[{"name":"ai.streamText"}]}]}]}`
		postExport(t, receiver.URL()+"/v1/traces", readExport(t, otlp.Opencode))
		postExport(t, receiver.URL()+"/v1/traces", []byte(ownProgram))
		receiver.Close()
		if len(exports) != 2 {
			t.Fatalf("the collector received %d exports, expected 2", len(exports))
		}
		first, second := <-exports, <-exports
		if strings.Contains(first.body, "A private prompt") == shouldDrop || !strings.Contains(first.body, `"spanId"`) || first.path != "/v1/traces" {
			t.Errorf("with DropModelSpans %v, the collector received %.500s", shouldDrop, first)
		}
		if second.body != ownProgram {
			t.Errorf("the span of the user's own program became %s", second.body)
		}
	}
}

package proxy

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestEditorOutput_BuffersUntilEditorReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		output := newEditorOutput(writer, func() { t.Error("the editor was reported as stalled") })
		var expected bytes.Buffer
		for i := range 200 {
			_, _ = io.MultiWriter(output, &expected).Write(bytes.Repeat([]byte{byte(i)}, 1000))
		}
		time.Sleep(time.Hour)
		go func() {
			output.flushBacklog()
			_ = writer.Close()
		}()
		if received, _ := io.ReadAll(reader); !bytes.Equal(received, expected.Bytes()) {
			t.Errorf("received %d bytes that differ from the %d written", len(received), expected.Len())
		}
	})
}

func TestEditorOutput_DisconnectsStalledEditorAtBacklogLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		stallCount, startTime, chunk := 0, time.Now(), make([]byte, 1<<20)
		output := newEditorOutput(writer, func() { stallCount++ })
		for range 100 {
			_, _ = output.Write(chunk)
		}
		output.flushBacklog()
		if elapsed := time.Since(startTime); stallCount != 1 || elapsed != editorStallTimeout {
			t.Errorf("%d stalls after %v", stallCount, elapsed)
		}
	})
}

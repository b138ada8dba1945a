package runner

import (
	"io"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// transcriptFlushTimeout is how long the end of a run waits for the last transcript entries to be stored.
const transcriptFlushTimeout = 2 * time.Second

// lazyRecorder holds the recorder of a Run, which outlives each run of the driver because an editor's conversation does.
type lazyRecorder struct {
	once     sync.Once
	recorder *transcript.Recorder
}

// getRecorder returns nil, which records nothing, if NoTranscript is set.
func (r *Run) getRecorder() *transcript.Recorder {
	r.transcript.once.Do(func() {
		if r.NoTranscript || r.Conn == nil {
			return
		}
		r.transcript.recorder = transcript.NewRecorder(transcript.RecorderOptions{
			Session: r.Session, Redactor: redact.NewForDirectory(r.Directory, r.VerifyCommand), Write: r.appendTranscript,
			OnError: func(err error) { r.Observer.OnNotice("Part of the transcript could not be stored: " + err.Error()) },
		})
	})
	return r.transcript.recorder
}

func (r *Run) appendTranscript(params *schema.AppendTranscriptParams) error {
	conn := r.Conn.ConnectSibling(nil)
	defer conn.Close()
	_, err := methods.Invoke(conn, methods.AppendTranscript, params)
	return err
}

func (r *Run) flushTranscript() {
	if !r.getRecorder().Flush(transcriptFlushTimeout) {
		r.Observer.OnNotice("The end of the transcript may be missing, because the database is slow.")
	}
}

// recordTurnFailure records why an attempt failed, if it did.
func (r *Run) recordTurnFailure(request *schema.TurnRequest, reply *schema.TurnReply) {
	message := schema.TranscriptMessage{Kind: schema.TranscriptNotice, Failed: true}
	switch {
	case reply.Error != nil:
		message.Text = reply.Error.Message
	case reply.Retry != nil:
		message.Text = reply.Retry.Reason
	default:
		return
	}
	r.getRecorder().SelectRound(request.Goal.ID, request.Round)
	r.getRecorder().Add(message)
}

// startCheckTranscript records the start of VerifyCommand in a round's transcript. It returns a writer that
// records the command's output and copies it to output, which may be nil.
func (r *Run) startCheckTranscript(goalID string, round core.Int, output io.Writer) io.Writer {
	recorder := r.getRecorder()
	recorder.SelectRound(goalID, round)
	recorder.AppendText(schema.TranscriptCheck, r.VerifyCommand, "")
	if output == nil {
		return checkTranscriptWriter{recorder}
	}
	return io.MultiWriter(checkTranscriptWriter{recorder}, output)
}

// endCheckTranscript records the result of the check.
func (r *Run) endCheckTranscript(result *verifier.Result, err error) {
	message := schema.TranscriptMessage{Kind: schema.TranscriptOutput, Title: r.VerifyCommand, Failed: true}
	if err != nil {
		message.Text = "The check " + err.Error()
	} else {
		message.Text, message.Failed = "The check "+format.DescribeCheck(&result.Check)+".", result.Check.Status != core.CheckPassed
	}
	r.getRecorder().Add(message)
}

// endFinalCheckTranscript records the verdict of the check of a goal that was completed without one.
func (r *Run) endFinalCheckTranscript(verdict *schema.VerifyReply) {
	r.getRecorder().Add(schema.TranscriptMessage{Kind: schema.TranscriptOutput, Title: r.VerifyCommand, Failed: !verdict.Complete})
}

type checkTranscriptWriter struct{ recorder *transcript.Recorder }

func (w checkTranscriptWriter) Write(data []byte) (int, error) {
	w.recorder.AppendText(schema.TranscriptCheck, "", string(data))
	return len(data), nil
}

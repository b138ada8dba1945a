package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"
)

// diagnosisTimeout limits each wait of Diagnose that is not part of the agent's start.
const diagnosisTimeout = 10 * time.Second

// The values of Diagnosis.LoginState, which are those of auth/status.
const (
	LoggedIn  = "authenticated"
	LoggedOut = "unauthenticated"
)

// agentInfo is the agentInfo member of the result of initialize.
type agentInfo struct{ Name, Version string }

// Diagnosis is what an agent reveals before its first prompt.
type Diagnosis struct {
	// Failure is set if the agent could not be started or could not open a conversation. Only Version may then be set as well.
	Failure *Failure
	// Version is the name and version that the agent reports, or "".
	Version string
	// LoginState is LoggedIn, LoggedOut, or any other value if the agent does not report it. Account describes the login.
	LoginState, Account string
	// HasTools is true if the agent connected to the goal tools. Otherwise ToolsHint is the likely remedy.
	HasTools  bool
	ToolsHint string
	// IsMeteredByCall is true if the agent exports each model call. Otherwise ByTurnReason may explain why not.
	IsMeteredByCall bool
	ByTurnReason    string
	// Model is the agent's name for the conversation's model, or "".
	Model string
}

// Diagnose starts the agent in directory as a run would, and opens a conversation. It sends no prompt, so no model is called.
func (a *Agent) Diagnose(ctx context.Context, directory string) *Diagnosis {
	diagnosis := new(Diagnosis)
	w := NewWorker(WorkerOptions{Options: Options{Agent: a}})
	defer w.Close()
	if err := w.startProcess(a.NewLaunch("doctor", directory)); err != nil {
		diagnosis.Failure = &Failure{Kind: Misconfiguration, Message: err.Error()}
		return diagnosis
	}
	startCtx, cancel := context.WithTimeout(ctx, StartTimeout)
	defer cancel()
	if diagnosis.Failure = a.DescribeStartError(diagnosis.openConversation(startCtx, w, directory)); diagnosis.Failure != nil {
		w.stopFailedAgent(diagnosis.Failure)
		return diagnosis
	}
	diagnosis.queryLogin(ctx, w.process)
	diagnosis.IsMeteredByCall, diagnosis.ByTurnReason = w.process.Meter.receiver != nil, w.process.Meter.byTurnReason
	select {
	case <-w.process.endpoint.Connected():
		diagnosis.HasTools = true
	case <-ctx.Done():
	case <-time.After(diagnosisTimeout):
	}
	diagnosis.ToolsHint = cmp.Or(a.permissions.trustHint, missingToolsHint)
	return diagnosis
}

func (d *Diagnosis) openConversation(ctx context.Context, w *Worker, directory string) error {
	_, err := w.process.initializeAgent(ctx)
	d.Version = strings.TrimSpace(w.process.info.Name + " " + w.process.info.Version)
	if err != nil {
		return err
	}
	var opened json.RawMessage
	if err := w.callWithToolServer(ctx, "session/new", map[string]string{"cwd": directory}, &opened); err != nil {
		return err
	}
	id := decodeLenient[struct{ SessionID string }](opened).SessionID
	updated, err := w.options.Agent.ApplySelection(ctx, w.process.conn, id, opened)
	d.Model = cmp.Or(findCurrentModel(updated), w.options.Agent.Model, findCurrentModel(opened))
	return err
}

func findCurrentModel(result json.RawMessage) string {
	config := decodeLenient[struct {
		ConfigOptions []struct{ Category, CurrentValue string }
		Models        struct{ CurrentModelID string }
	}](result)
	for _, option := range config.ConfigOptions {
		if option.Category == "model" {
			return option.CurrentValue
		}
	}
	return config.Models.CurrentModelID
}

func (d *Diagnosis) queryLogin(ctx context.Context, process *connection) {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	var raw json.RawMessage
	if process.conn.Call(ctx, "auth/status", struct{}{}, &raw) != nil {
		return // Not every agent has the method.
	}
	status := decodeLenient[struct {
		State    string
		Accounts []struct{ Label string }
	}](raw)
	d.LoginState = status.State
	if len(status.Accounts) > 0 {
		d.Account = status.Accounts[0].Label
	}
}

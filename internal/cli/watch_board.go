package cli

import (
	"bufio"
	"context"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The board polls, because neither driver state changes nor elapsed time send a notification, and Windows has no resize signal.
const (
	boardRefreshInterval = 500 * time.Millisecond
	resizePollInterval   = 50 * time.Millisecond
)

// runBoard displays all goals full-screen until a quit key or a signal.
func (a *app) runBoard(signalCtx context.Context) error {
	// The default action of these signals would leave the terminal in raw mode on the alternate screen.
	ctx, quit := signal.NotifyContext(signalCtx, append([]os.Signal{syscall.SIGHUP, syscall.SIGQUIT}, suspendSignals...)...)
	defer quit()
	return a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error {
		restoreKeys := readQuitKeys(quit)
		defer restoreKeys()
		board, err := render.OpenBoard(os.Stdout)
		if err != nil {
			return err
		}
		defer board.Close()
		// Restore the terminal immediately on cancellation, even if a store read is blocked.
		context.AfterFunc(ctx, func() {
			board.Close()
			restoreKeys()
		})
		return refreshBoard(ctx, conn, board)
	})
}

func refreshBoard(ctx context.Context, conn *methods.Conn, board *render.Board) error {
	page := &schema.ListResult{}
	for ctx.Err() == nil {
		size, storeError := board.Size(), ""
		params := schema.ListParams{Order: new(schema.ByAttention), Detailed: true, Counted: true}
		params.Limit = new(core.Int(max(defaultListSize, size.Rows)))
		latest, err := methods.Invoke(conn, methods.List, &params)
		switch {
		case err == nil:
			page = latest
		case core.CodeOf(err) == core.StoreBusy || core.CodeOf(err) == core.StoreFailed:
			storeError = err.Error() // A long-running board must survive transient store errors.
		default:
			return err
		}
		if err := board.Draw(page, size, storeError); err != nil {
			return err
		}
		nextRefresh := time.Now().Add(boardRefreshInterval)
		for ctx.Err() == nil && time.Now().Before(nextRefresh) && board.Size() == size {
			time.Sleep(resizePollInterval)
		}
	}
	return nil
}

// readQuitKeys puts standard input in raw mode, and calls quit on q, Ctrl-C, Ctrl-Z or Ctrl-\.
// It returns a function that restores the previous mode.
func readQuitKeys(quit func()) (restore func()) {
	input := int(os.Stdin.Fd())
	savedState, err := term.MakeRaw(input)
	if err != nil {
		return func() {} // The input is not a terminal, so Ctrl-C stays a signal.
	}
	go func() {
		defer quit()
		keys := bufio.NewReader(os.Stdin)
		for {
			key, _, err := keys.ReadRune()
			if err != nil || strings.ContainsRune("qQ\x03\x1a\x1c", key) {
				return
			}
		}
	}()
	return sync.OnceFunc(func() { _ = term.Restore(input, savedState) }) // This fails only if the terminal is disconnected.
}

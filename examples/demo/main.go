// Command demo builds goal-sidecar and simulates unattended runs on a database in bin/demo. The model is scripted, so it needs no API key.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
)

const (
	binary        = "bin/goal-sidecar"
	demoDirectory = "bin/demo"
	databasePath  = demoDirectory + "/goals.db"
	session       = "billing"
	objective     = "Move billing to the new API"
)

func main() {
	fmt.Fprintln(os.Stderr, "Building bin/goal-sidecar. The first build takes a minute or two.")
	panicOnError(newCommand("go", "build", "-o", "bin/", "./cmd/goal-sidecar").Run())
	panicOnError(os.RemoveAll(demoDirectory))
	panicOnError(os.MkdirAll(demoDirectory, 0o777))
	db := must(filepath.Abs(databasePath))

	ctx := context.Background()
	goals := must(goalsidecar.Spawn(ctx, goalsidecar.SpawnOptions{Binary: binary, DB: db}))
	defer goals.Close()
	billing := goals.Session(session)
	must(billing.Create(ctx, objective, goalsidecar.WithTokenBudget(50_000), goalsidecar.WithCompletion("verified")))
	printEvent("you", "set the goal %q, with 50,000 tokens", objective)

	model := &scriptedModel{killSidecar: func() { panicOnError(must(os.FindProcess(goals.PID())).Kill()) }}
	options := goalsidecar.RunOptions{Verify: model.runTests}
	result := must(billing.Run(ctx, model.runTurn, options))

	// Activation is never stored, so the goal stays disarmed in the new process until the user resumes it.
	printEvent("sidecar", "is back with the goal and its %d tokens, and waits to be told to go on", result.Goal.Usage.Tokens)
	must(billing.Resume(ctx, result.Goal.Ref()))
	printEvent("you", "resume")
	result = must(billing.Run(ctx, model.runTurn, options))
	printEvent("sidecar", "%s: the model was billed %d tokens, and the goal has %d", result.Reason, model.billedTokens, result.Goal.Usage.Tokens)

	fmt.Println("\n$ goal-sidecar rounds", session)
	panicOnError(newCommand(binary, "rounds", session, "--db", db).Run())

	simulateOvernightGoals(db)
	fmt.Println("\nThe database also has three goals that ran overnight on a simulated clock. To see them:")
	fmt.Println(" ", binary, "dashboard --db", databasePath)
	fmt.Println(" ", binary, "report search --db", databasePath)
}

func printEvent(actor, format string, args ...any) {
	fmt.Printf("%-8s %s\n", actor, fmt.Sprintf(format, args...))
}

func newCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

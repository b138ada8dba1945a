package methods_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestTell_StaysInPromptsAndContextForLifeOfGoal(t *testing.T) {
	t.Parallel()
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	getContext := func(c *testkit.Client) string { return c.Call("goals.context", M{"session": "s"}).Text("text") }
	if text := getContext(c); text != "" {
		t.Errorf("context with no goal = %q", text)
	}
	c.Create("s", M{"objective": "Port billing"})
	c.StartRound("s")
	c.UpdateGoal("s", M{"action": "ask", "note": "Which API?"})
	c.Call("goals.tell", M{"session": "s", "text": "Use v2."})
	c.Mutate("s", "edit", M{"feedback": "A host's one-off remark."})
	initialContext := getContext(c)

	for round := 2; round <= 6; round++ {
		prompt := c.StartRound("s").Text("prompt")
		if strings.Count(prompt, "Use v2.") != 1 || strings.Count(prompt, "Which API?") != 1 || strings.Contains(prompt, "one-off") != (round == 2) {
			t.Errorf("round %d:\n%s", round, prompt)
		}
		c.UpdateGoal("s", M{"action": "progress", "note": fmt.Sprint("step ", round)})
		c.Call("goals.charge", M{"session": "s", "tokens": round})
	}
	if replayed := getContext(testkit.Spawn(t, db)); replayed != initialContext || !strings.Contains(replayed, `To "Which API?": "Use v2."`) {
		t.Errorf("context changed from\n%s\nto\n%s", initialContext, replayed)
	}

	for i := range 20 {
		c.Call("goals.tell", M{"session": "s", "text": fmt.Sprint("message ", i, strings.Repeat(".", 3000))})
	}
	if text := getContext(c); len(text) > 17<<10 || !strings.Contains(text, "message 19") || !strings.Contains(text, "Port billing") {
		t.Errorf("context has %d bytes: %.200s", len(text), text)
	}
}

package scenario

import (
	"encoding/json"
	"testing"
)

// An assertion that cannot fail would make every scenario pass.
func TestCheckClauses_DetectsMismatch(t *testing.T) {
	value := convertViaJSON[any](json.RawMessage(`{"text": "a|b xxx", "ms": 2000, "list": [{"ok": true}]}`))
	cases := []struct {
		clauses           string
		simulated, onReal bool
	}{
		{`ms=2s list.#=1 list.0.ok=true list.1=null text="a|b {x*3}" text.#=7`, true, true},
		{`text~"a|b" text!~c ms=2s.. ms=1..2000`, true, true},
		{`ms=2s text=a`, false, false},
		{`ms="2000"`, false, false},
		{`text~c`, false, false},
		{`text!~b`, false, false},
		{`missing!~b`, false, false},
		{`missing=0s..`, false, false},
		{`ms=3s..`, false, false},
		{`ms=1..1999`, false, false},
		{`ms=1s..`, false, true},
		{`ms=2s|3s`, true, false},
		{`ms=3s|`, false, true},
	}
	for _, c := range cases {
		for clock, expected := range map[Clock]bool{Simulated: c.simulated, Real: c.onReal} {
			if err := checkClauses(value, parseStatement(c.clauses, clock).clauses, clock); (err == nil) != expected {
				t.Errorf("%s on the %s clock: got %v", c.clauses, clock, err)
			}
		}
	}
}

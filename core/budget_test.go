package core

import (
	"reflect"
	"strings"
	"testing"

	json "github.com/goccy/go-json/v2"
)

// A field with no BudgetKind, or a BudgetKind that accesses the wrong field, would be an unenforced limit.
func TestBudgetKinds_CoverEveryFieldOnce(t *testing.T) {
	for _, shape := range []struct {
		value any
		kinds []*BudgetKind
		// otherFields counts DefaultCost and FallbackTokens, which are not limits.
		otherFields int
	}{{Budget{}, BudgetKinds, 2}, {BudgetPatch{}, BudgetKinds, 2}, {Spend{}, SpendKinds, 0}, {Measurements{}, SpendKinds, 0}} {
		if fields := reflect.TypeOf(shape.value).NumField() - shape.otherFields; fields != len(shape.kinds) {
			t.Errorf("%T has %d fields for %d kinds", shape.value, fields, len(shape.kinds))
		}
	}
	for _, kind := range BudgetKinds {
		budget, patch, usage, spend := new(Budget), new(BudgetPatch), new(Usage), new(Spend)
		*kind.Limit(budget), *kind.Patch(patch), *kind.Used(usage) = 7, new(Int(7)), 7
		values := []any{budget, patch, usage}
		if kind.Spent != nil {
			*kind.Spent(spend) = 7
			measurements := new(Measurements)
			*kind.Measurement(measurements) = new(Int(7))
			values = append(values, spend, measurements)
		}
		for _, value := range values {
			if text, _ := json.Marshal(value); !strings.Contains(string(text), `"`+kind.Key+`":7`) {
				t.Errorf("key %s is not set in the JSON of %T: %s", kind.Key, value, text)
			}
		}
		goal := Goal{Snapshot: Snapshot{MaxGoalRounds: 1}, Budget: *budget, Usage: *usage}
		if reason := goal.LimitReached(); reason == nil || reason.Code != kind.Code {
			t.Errorf("%s: LimitReached() = %v", kind.Key, reason)
		}
	}
}

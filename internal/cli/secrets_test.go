package cli

import (
	"strings"
	"testing"
)

func TestListOwnSecrets_DependsOnDatabase(t *testing.T) {
	environment := []string{"PATH=/bin", "GOAL_SIDECAR_TOKEN=t", "PGPASSWORD=p1", "DATABASE_URL=postgres://u:p2@h/app"}
	for location, expected := range map[string]string{
		"/state/goals.db":                 "GOAL_SIDECAR_TOKEN",
		"postgres://u@h/goals":            "GOAL_SIDECAR_TOKEN PGPASSWORD",
		"postgres://u:p1@h/goals":         "GOAL_SIDECAR_TOKEN PGPASSWORD",
		"postgres://h/goals?password=own": "GOAL_SIDECAR_TOKEN",
		"postgres://u:p2@h/app":           "GOAL_SIDECAR_TOKEN DATABASE_URL",
	} {
		if actual := strings.Join(listOwnSecrets(location, environment), " "); actual != expected {
			t.Errorf("for %s the secrets are %q, expected %q", location, actual, expected)
		}
	}
}

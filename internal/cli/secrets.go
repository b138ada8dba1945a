package cli

import (
	"net/url"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// listOwnSecrets returns the names of the variables in environment that hold the credentials of goal-sidecar, whose database is at location.
// PGPASSWORD belongs to the user's project unless that database uses it.
func listOwnSecrets(location string, environment []string) []string {
	var names []string
	password := getURLPassword(location)
	for _, pair := range environment {
		name, value, _ := strings.Cut(pair, "=")
		var isOwn bool
		switch name {
		case "GOAL_SIDECAR_TOKEN":
			isOwn = true
		case "GOAL_SIDECAR_DB":
			isOwn = getURLPassword(value) != ""
		case "PGPASSWORD":
			isOwn = postgres.IsURL(location) && (password == "" || password == value)
		case "PGSSLPASSWORD":
			isOwn = postgres.IsURL(location)
		default:
			isOwn = password != "" && strings.Contains(value, location)
		}
		if isOwn {
			names = append(names, name)
		}
	}
	return names
}

// getURLPassword returns the password in a PostgreSQL URL, or "". It returns all of a URL that it cannot parse, which may contain one.
func getURLPassword(location string) string {
	if !postgres.IsURL(location) {
		return ""
	}
	parsed, err := url.Parse(location)
	if err != nil {
		return location
	}
	if password, _ := parsed.User.Password(); password != "" {
		return password
	}
	return parsed.Query().Get("password")
}

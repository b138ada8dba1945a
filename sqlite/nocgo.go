//go:build !cgo

package sqlite

// Without cgo, go-sqlite3 builds and then fails at run time. This fails the build instead.
var _ = goal_sidecar_needs_CGO_ENABLED_1_and_a_C_compiler

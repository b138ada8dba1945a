//go:build linux && !race

package testkit

const raceDetector = false

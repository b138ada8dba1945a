package cli

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// getLiveDriver returns the session's driver, or nil if it has none or the driver's process has exited.
func getLiveDriver(conn *methods.Conn, session string) (*schema.DriverStatus, error) {
	found, err := methods.Invoke(conn, methods.Driver, &schema.DriverParams{Target: schema.Target{Session: session}})
	if err != nil {
		return nil, err
	}
	return found.Driver, nil
}

// describeDriver describes which driver will work on a newly active goal, or how to start one.
func (a *app) describeDriver(conn *methods.Conn, session string, goal *schema.GoalView) string {
	toStart := "type /goal resume in its harness, or:\n  " + a.formatRunHint(session, goal)
	driver, err := getLiveDriver(conn, session)
	switch {
	case err != nil:
		return "Whether a loop is running could not be read. If none is, " + toStart
	case driver == nil:
		return "No loop is running, unless your harness starts the rounds itself. To start one, " + toStart
	case driver.Holds:
		return fmt.Sprintf("Its loop, in process %d on %s, goes on.", driver.PID, driver.Host)
	default:
		return fmt.Sprintf("Process %d on %s stands by, and takes the goal up if it is a serving host. If not, %s", driver.PID, driver.Host, toStart)
	}
}

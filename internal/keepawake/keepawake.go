// Package keepawake keeps the machine from sleeping while it is idle.
//
// It is best effort: where the system has no means, or denies the request, nothing happens.
// A request ends with this process, even if the process is killed. It does not prevent a sleep that a user asks for.
package keepawake

// PreventIdleSleep returns without waiting for the system. The request lasts until release is called, which must happen once.
func PreventIdleSleep() (release func()) {
	released, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		holdUntil(released)
	}()
	return func() {
		close(released)
		<-done
	}
}

package keepawake

import (
	"runtime"

	"golang.org/x/sys/windows"
)

// holdUntil sets the execution state of a dedicated thread. Windows clears it when the thread or the process ends.
func holdUntil(released <-chan struct{}) {
	const continuous, systemRequired = 0x80000000, 0x00000001
	setExecutionState := windows.NewLazySystemDLL("kernel32.dll").NewProc("SetThreadExecutionState")
	if setExecutionState.Find() != nil {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, _, _ = setExecutionState.Call(continuous | systemRequired) // A denied request must not fail the run.
	<-released
	_, _, _ = setExecutionState.Call(continuous)
}

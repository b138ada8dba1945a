package cli

import "os"

// isForegroundProcess returns true, because Windows has no job control.
func isForegroundProcess(*os.File) bool { return true }

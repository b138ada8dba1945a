package cli

// exitWithLauncher is a no-op on Windows, where Node starts a child in a job object that terminates with Node.
func exitWithLauncher() {}

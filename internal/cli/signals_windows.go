package cli

import "os"

// suspendSignals is empty, as Windows has no Ctrl-Z.
var suspendSignals []os.Signal

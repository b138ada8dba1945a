//go:build unix

package render

import "os"

// enableEscapes is a no-op on Unix, where terminals always process escape sequences.
func enableEscapes(*os.File) bool { return true }

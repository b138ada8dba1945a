package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGenerateFiles_MatchCommittedFiles(t *testing.T) {
	t.Chdir("../..")
	files, err := generateFiles()
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range files {
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, expected) {
			t.Errorf("%s has drifted from the Go types; run go generate ./schema (%v)", path, err)
		}
	}
}

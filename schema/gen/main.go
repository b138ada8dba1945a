// Command gen writes schema/openrpc.json from the Go types, and the clients' types from that.
// Run it with go generate ./schema.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"
)

func main() {
	if err := os.Chdir(".."); err != nil {
		log.Fatal(err)
	}
	files, err := generateFiles()
	for path, content := range files {
		err = errors.Join(err, os.WriteFile(path, content, 0o644))
	}
	if err != nil {
		log.Fatal(err)
	}
}

// generateFiles returns the content of each generated file by path. The working directory must be the module root, because it parses the types' doc comments.
func generateFiles() (map[string][]byte, error) {
	document, err := generateOpenRPC()
	if err != nil {
		return nil, err
	}
	var spec apiSpec
	if err := json.Unmarshal(document, &spec); err != nil {
		return nil, err
	}
	return map[string][]byte{
		"schema/openrpc.json":                      document,
		"clients/go/methods.gen.go":                spec.generateGo(),
		"clients/ts/src/types.gen.ts":              spec.generateTypeScript(),
		"clients/python/src/goal_sidecar/types.py": spec.generatePython(),
	}, nil
}

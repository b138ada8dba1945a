package verifier

import (
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Script is a file that defines what a check command does.
type Script struct {
	// Path is relative to the root of the working tree.
	Path string
	// Extract, if set, returns the part of the file's content that the command runs, such as one rule of a Makefile.
	Extract func(content string) string
}

// ListScripts returns the scripts that commandLine names when it runs in directory, which is inside root. They need not exist.
// A file that the command only reads, as in grep -q done report.txt, is the agent's to change, and is not listed.
func ListScripts(commandLine, root, directory string) []Script {
	finder := &scriptFinder{root: root, directory: directory}
	finder.addCommandLine(commandLine)
	return finder.scripts
}

type scriptFinder struct {
	// directory follows each cd in the command line.
	root, directory string
	scripts         []Script
}

func (f *scriptFinder) addCommandLine(commandLine string) {
	for _, words := range splitCommands(commandLine) {
		f.addCommand(words)
	}
}

func (f *scriptFinder) resolvePath(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.directory, name)
}

func (f *scriptFinder) addScript(name string, extract func(string) string) {
	f.scripts = append(f.scripts, Script{getRelativePath(f.root, f.resolvePath(name)), extract})
}

func (f *scriptFinder) addCommand(words []string) {
	wrappers := strings.Fields("! { if then else do exec env time timeout nice nohup sudo xvfb-run npx bunx uv uvx poetry pipenv bundle run")
	start := slices.IndexFunc(words, func(word string) bool {
		return word != "" && !slices.Contains(wrappers, word) && !strings.Contains(word, "=") && !strings.ContainsAny(word[:1], "-0123456789")
	})
	if start < 0 {
		return
	}
	program, args := words[start], words[start+1:]
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	f.addScript(program, nil)
	switch name := strings.TrimRight(strings.TrimSuffix(path.Base(program), ".exe"), "0123456789."); name {
	case "cd":
		if len(operands) > 0 {
			f.directory = f.resolvePath(operands[0])
		}
	case "make", "just":
		f.addRules(name, args)
	case "npm", "pnpm", "yarn", "bun":
		f.addScript("package.json", func(content string) string { return extractPackageScripts(content, operands) })
		if name == "bun" {
			f.addOperands(operands)
		}
	case "sh", "bash", "zsh", "dash":
		if index := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.HasSuffix(arg, "c") }); index >= 0 && index+1 < len(args) {
			f.addCommandLine(args[index+1])
		} else {
			f.addFirstFile(operands)
		}
	case "", "source", "python", "node", "deno", "tsx", "ts-node", "ruby", "perl", "php", "lua", "Rscript", "pwsh", "powershell":
		if slices.Contains(args, "pytest") || slices.Contains(args, "unittest") || slices.Contains(args, "--test") {
			f.addOperands(operands)
		} else if !slices.Contains(args, "-m") && !slices.Contains(args, "--check") {
			f.addFirstFile(operands)
		}
	case "pytest", "jest", "vitest", "mocha", "rspec", "bats", "phpunit":
		f.addOperands(operands)
	}
}

// addFirstFile adds an interpreter's script, which precedes the script's own arguments. A flag's value may precede it.
func (f *scriptFinder) addFirstFile(operands []string) {
	index := slices.IndexFunc(operands, func(operand string) bool { return strings.ContainsAny(operand, "./") })
	if index < 0 {
		index = len(operands) - 1
	}
	f.addOperands(operands[:index+1])
}

func (f *scriptFinder) addOperands(operands []string) {
	for _, operand := range operands {
		name, _, _ := strings.Cut(operand, "::") // pytest selects one test in this way.
		f.addScript(name, nil)
	}
}

// addRules adds the files in which make or just looks for the targets in args.
func (f *scriptFinder) addRules(program string, args []string) {
	names := []string{"GNUmakefile", "makefile", "Makefile"}
	if program == "just" {
		names = []string{"justfile", "Justfile"}
	}
	var targets []string
	directory := "."
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-C" && i+1 < len(args):
			i++
			directory = args[i]
		case arg == "-f" && i+1 < len(args):
			i++
			names = args[i : i+1]
		case strings.Trim(arg, "0123456789") != "" && !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "="):
			targets = append(targets, arg)
		}
	}
	for _, name := range names {
		f.addScript(filepath.Join(directory, name), func(content string) string { return extractRules(content, targets) })
	}
}

// extractRules returns the rules of targets and of their prerequisites. It returns all of content if it cannot find one of targets.
func extractRules(content string, targets []string) string {
	rules, prerequisites := map[string]string{}, map[string][]string{}
	var current []string
	for line := range strings.Lines(content) {
		if strings.TrimSpace(line) == "" || line[0] == '#' {
			continue
		}
		if line[0] != '\t' && line[0] != ' ' {
			before, after, isRule := strings.Cut(line, ":")
			current = nil
			if isRule && !strings.HasPrefix(after, "=") {
				current = strings.Fields(before)
			}
			for _, target := range current {
				prerequisites[target] = append(prerequisites[target], strings.Fields(after)...)
			}
		}
		for _, target := range current {
			rules[target] += strings.TrimSpace(line) + "\n"
		}
	}
	if len(targets) == 0 || slices.ContainsFunc(targets, func(target string) bool { return rules[target] == "" }) {
		return content
	}
	var extracted strings.Builder
	for pending := slices.Clone(targets); len(pending) > 0; pending = pending[1:] {
		extracted.WriteString(rules[pending[0]])
		pending = append(pending, prerequisites[pending[0]]...)
		delete(rules, pending[0])
		delete(prerequisites, pending[0])
	}
	return extracted.String()
}

// extractPackageScripts returns the scripts in a package.json that names select, with their hooks and the scripts that they run.
func extractPackageScripts(content string, names []string) string {
	var manifest struct{ Scripts map[string]string }
	if json.Unmarshal([]byte(strings.TrimPrefix(content, "\ufeff")), &manifest) != nil {
		return content
	}
	var extracted strings.Builder
	for pending := slices.Clone(names); len(pending) > 0; pending = pending[1:] {
		for _, name := range []string{"pre" + pending[0], pending[0], "post" + pending[0]} {
			if script, exists := manifest.Scripts[name]; exists {
				extracted.WriteString(name + ": " + script + "\n")
				pending = append(pending, strings.Fields(script)...)
				delete(manifest.Scripts, name)
			}
		}
	}
	return extracted.String()
}

// splitCommands splits a shell command line into the words of its simple commands. It removes quotes, and expands nothing.
func splitCommands(commandLine string) [][]string {
	var commands [][]string
	var words []string
	var word strings.Builder
	var quote rune
	for _, r := range commandLine + "\n" {
		endsCommand := strings.ContainsRune(";&|()`<>\n", r)
		switch {
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote != 0 || !endsCommand && r != ' ' && r != '\t':
			word.WriteRune(r)
		default:
			if word.Len() > 0 {
				words = append(words, word.String())
				word.Reset()
			}
			if endsCommand {
				commands, words = append(commands, words), nil
			}
			if r == '<' || r == '>' {
				words = []string{"redirect"} // The next word is a data file, not a program.
			}
		}
	}
	return commands
}

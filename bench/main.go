//go:build linux

// Command bench measures goal-sidecar and prints Markdown tables. Run it with scripts/bench.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

var (
	sampleCount = flag.Int("runs", 5, "number of samples for each measurement")
	chartPath   = flag.String("chart", "", "write the race's chart to this SVG file")
	baseline    = flag.String("baseline", "", "the git `revision`, or built binary, that the baseline suite compares this build with")
	rowFilter   = flag.String("row", "", "in the race and baseline suites, run only the rows whose name contains this `text`")

	// sidecarBinary is an installed copy of the build being measured.
	sidecarBinary string
	// tempDir holds every file of a run, and is removed at the end.
	tempDir string
)

type suite struct {
	name string
	run  func()
}

var suites = []suite{
	{"race", runRaceSuite}, {"baseline", runBaselineSuite}, {"methods", runMethodsSuite}, {"clients", runClientsSuite}, {"rounds", runRoundsSuite},
	{"scale", runScaleSuite}, {"commands", runCommandsSuite}, {"listing", runListingSuite},
	{"sharing", runSharingSuite}, {"crowds", runContentionSuite}, {"postgres", runPostgresSuite}, {"agents", runAgentsSuite},
	{"proxy", runProxySuite},
}

func main() {
	flag.Parse()
	if err := checkArguments(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	// The system's temporary directory may be a tmpfs, where fsync costs nothing.
	panicOnError(os.MkdirAll(".cache", 0o755))
	tempDir = must(filepath.Abs(must(os.MkdirTemp(".cache", "bench-"))))
	defer os.RemoveAll(tempDir)
	sidecarBinary = installBinary("bin/goal-sidecar")
	currentBuild = newSidecarServer(sidecarBinary)
	for _, s := range suites {
		if isSuiteSelected(s.name) {
			fmt.Printf("\n## %s\n", s.name)
			s.run()
		}
	}
}

func checkArguments() error {
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("unknown suite %q; flags must precede the suite names", name)
		}
	}
	switch {
	case *sampleCount < 1:
		return errors.New("-runs must be at least 1")
	case isSuiteSelected("baseline") && *baseline == "":
		return errors.New("the baseline suite requires -baseline")
	case !isSuiteSelected("baseline") && *baseline != "":
		return errors.New("-baseline requires the baseline suite to be selected")
	case len(selectWorkloads()) == 0:
		return fmt.Errorf("-row %q matches no row of the race suite", *rowFilter)
	case *chartPath != "" && *rowFilter != "":
		return errors.New("-chart requires every row, so it cannot be combined with -row")
	}
	return nil
}

// isSuiteSelected reports whether a suite should run. With no arguments all suites run, but baseline only if -baseline is set.
func isSuiteSelected(name string) bool {
	if flag.NArg() > 0 {
		return slices.Contains(flag.Args(), name)
	}
	return name != "baseline" || *baseline != ""
}

// installBinary copies a binary, as a package manager would. The kernel maps more pages of a file
// just written by the linker, which would inflate the sidecar's resident memory.
func installBinary(path string) string {
	installed := filepath.Join(newDir(), "goal-sidecar")
	runInDir(".", "cp", "--", path, installed)
	return installed
}

// runInDir runs a program in dir. If it fails, the benchmark panics with its output.
func runInDir(dir string, argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		log.Panicf("%s: %v\n%s", cmd, err, output)
	}
}

func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func newDir() string { return must(os.MkdirTemp(tempDir, "")) }

func newDB() string { return filepath.Join(newDir(), "goals.db") }

func startProcess(argv ...string) *testserver.Process {
	return startCommand(exec.Command(argv[0], argv[1:]...))
}

func startCommand(cmd *exec.Cmd) *testserver.Process {
	p := must(testserver.Start(cmd))
	p.Stdin, p.Stdout = makeBlockingPipe(p.Stdin), makeBlockingPipe(p.Stdout)
	p.Stream = testserver.NewStream(p.Stdout, p.Stdin)
	return p
}

// makeBlockingPipe replaces a pipe with a blocking duplicate. While a pipe is registered with Go's poller,
// each message wakes a second benchmark thread, which would inflate the server's latency.
func makeBlockingPipe(pipe *os.File) *os.File {
	defer pipe.Close()
	copied := must(unix.FcntlInt(pipe.Fd(), unix.F_DUPFD_CLOEXEC, 0))
	return os.NewFile(uintptr(copied), pipe.Name())
}

// samples are repeated measurements of one metric.
type samples []float64

func (s samples) median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

// String formats the median and the range.
func (s samples) String() string {
	if len(s) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s–%s)", formatNumber(s.median()), formatNumber(slices.Min(s)), formatNumber(slices.Max(s)))
}

// formatNumber formats value with three significant digits.
func formatNumber(value float64) string {
	switch {
	case value >= 100_000:
		return fmt.Sprintf("%.0fk", value/1000)
	case value >= 10_000:
		return fmt.Sprintf("%.1fk", value/1000)
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// measureInterleaved samples the functions in round-robin order, so that drift in the machine's speed
// affects all equally. A nil function gets no samples.
func measureInterleaved(repetitions int, measurements ...func() float64) []samples {
	results := make([]samples, len(measurements))
	for range repetitions {
		for i, measure := range measurements {
			if measure != nil {
				results[i] = append(results[i], measure())
			}
		}
	}
	return results
}

func printHeader(names ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(names, " | "), strings.Repeat("---|", len(names)))
}

func printRow(cells ...any) {
	for _, cell := range cells {
		if value, ok := cell.(float64); ok {
			cell = formatNumber(value)
		}
		fmt.Printf("| %v ", cell)
	}
	fmt.Println("|")
}

func formatRatio(a, b samples) string { return fmt.Sprintf("%.2fx", a.median()/b.median()) }

package subprocess

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// getExecutablePath returns a path to the running executable, valid even if an upgrade has replaced its file.
func getExecutablePath() (string, error) { return "/proc/self/exe", nil }

// prepareProcessTree makes the watchdog a subreaper, so that it adopts every orphaned descendant, including one that
// has left the process group, as agents' shells do. It returns the child's process attributes.
func prepareProcessTree() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // If a sandbox denies this, the process group is still killed.
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// killOrphans kills the watchdog's children until it has none. Each exit reparents the next generation to it.
// It times out on a process that it lacks permission to kill, such as a command under sudo.
func killOrphans() {
	for deadline := time.Now().Add(2 * stopTimeout); time.Now().Before(deadline); {
		reapedPID, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if err == syscall.ECHILD {
			return
		}
		if reapedPID > 0 {
			continue
		}
		for _, process := range listProcesses() {
			if process.parentPID == os.Getpid() {
				_ = syscall.Kill(process.pid, syscall.SIGKILL)
			}
		}
		time.Sleep(time.Millisecond)
	}
}

// killMarkedProcesses kills what a killed watchdog has left: the processes in its session,
// those with marker in their environment, and the descendants of both.
func killMarkedProcesses(sessionID int, marker string) {
	for deadline := time.Now().Add(2 * stopTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		processes := slices.DeleteFunc(listProcesses(), func(process processInfo) bool { return process.isZombie })
		selected := map[int]bool{}
		for _, process := range processes {
			environment, _ := os.ReadFile("/proc/" + strconv.Itoa(process.pid) + "/environ") // Another user's is unreadable.
			if process.sessionID == sessionID || bytes.Contains(environment, []byte(marker)) {
				selected[process.pid] = true
			}
		}
		if len(selected) == 0 {
			return
		}
		addDescendants(selected, processes)
		for pid := range selected {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func addDescendants(pids map[int]bool, processes []processInfo) {
	for previousCount := 0; len(pids) > previousCount; {
		previousCount = len(pids)
		for _, process := range processes {
			if pids[process.parentPID] {
				pids[process.pid] = true
			}
		}
	}
}

type processInfo struct {
	pid, parentPID, sessionID int
	isZombie                  bool
}

func listProcesses() []processInfo {
	entries, _ := os.ReadDir("/proc") // Without /proc, no processes are found.
	var processes []processInfo
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // A process that has just exited reads as empty.
		// The state, parent pid, process group and session follow the command name, which is in parentheses and may contain any character.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 4 {
			continue
		}
		process := processInfo{pid: pid, isZombie: fields[0] == "Z"}
		process.parentPID, _ = strconv.Atoi(fields[1])
		process.sessionID, _ = strconv.Atoi(fields[3])
		processes = append(processes, process)
	}
	return processes
}

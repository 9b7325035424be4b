package proctree

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// proc is one process as /proc shows it.
type proc struct {
	identity
	parent, group, session int
	zombie                 bool
	exiting                bool // Its first thread has ended, or is closing its files.
}

// identity tells a process from a later one with the same pid.
type identity struct {
	pid     int
	started uint64
}

// The places of fields in /proc/PID/stat, counted from the one after the process's name.
const (
	statState     = 0
	statParent    = 1
	statGroup     = 2
	statSession   = 3
	statFlags     = 6
	statThreads   = 17
	statStartTime = 19
)

// flagExiting is the kernel's PF_EXITING.
const flagExiting = 0x4

// sinceBoot is the time by the clock that dates processes.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every kernel that Go runs on has this clock.
	return time.Duration(now.Nano())
}

// catches reports whether a process has a handler for a signal.
func catches(pid int, sig syscall.Signal) bool {
	return listsSignal(fmt.Sprintf("/proc/%d/status", pid), "SigCgt", sig)
}

// listsSignal reports whether a signal is in one of the sets of a status file in /proc.
func listsSignal(file, set string, sig syscall.Signal) bool {
	mask, err := strconv.ParseUint(statusField(file, set), 16, 64)
	return err == nil && mask&(1<<(sig-1)) != 0
}

// readProc reports false if there is no such process.
func readProc(pid int) (proc, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return proc{}, false
	}
	// The name before the fields may itself hold blanks and parentheses.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= statStartTime {
		return proc{}, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(string(fields[i])) // The kernel writes these as integers.
		return n
	}
	return proc{
		identity: identity{pid: pid, started: uint64(number(statStartTime))},
		parent:   number(statParent),
		group:    number(statGroup),
		session:  number(statSession),
		// A leader that has exited may leave threads.
		zombie:  fields[statState][0] == 'Z' && number(statThreads) <= 1,
		exiting: number(statFlags)&flagExiting != 0,
	}, true
}

// Birth identifies the live process pid among all that ever had that pid on any
// machine. It is "" if there is no such process, or only one that was killed and is still closing its files.
func Birth(pid int) string {
	p, ok := readProc(pid)
	if !ok || p.exiting {
		return ""
	}
	return fmt.Sprintf("%s/%d", PidSpace(), p.started)
}

// PidSpace identifies this boot and pid namespace: a pid means the same process
// only to those who share it.
func PidSpace() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid") // Missing parts only weaken the name.
	return Boot() + "/" + namespace
}

// Boot identifies this host's kernel since its start, or is "" if the kernel does not say.
func Boot() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(boot))
}

// IsOtherBoot reports whether an earlier result of Boot is known to be another kernel's.
// The files that were written under it may then never have reached their disk.
func IsOtherBoot(boot string) bool { return boot != "" && boot != Boot() }

var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat(fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()))
	return err == nil
})

// childLister returns a function that lists a process's children. Where the
// kernel keeps such lists, the cost is the tree's size rather than the host's.
func childLister() func(pid int) []proc {
	if kernelListsChildren() {
		return listedChildren
	}
	return scannedChildren()
}

func listedChildren(pid int) (children []proc) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	for _, thread := range numberedEntries(dir) {
		list, _ := os.ReadFile(dir + strconv.Itoa(thread) + "/children") // The thread may have ended.
		for field := range bytes.FieldsSeq(list) {
			child, _ := strconv.Atoi(string(field))
			if p, ok := readProc(child); ok {
				children = append(children, p)
			}
		}
	}
	return children
}

func scannedChildren() func(pid int) []proc {
	byParent := map[int][]proc{}
	for _, pid := range numberedEntries("/proc") {
		if p, ok := readProc(pid); ok {
			byParent[p.parent] = append(byParent[p.parent], p)
		}
	}
	return func(pid int) []proc { return byParent[pid] }
}

func numberedEntries(dir string) (numbers []int) {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1) // The process may end meanwhile.
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// HasLoaded reports whether the process has mapped a file with one of parts in its path.
func HasLoaded(pid int, parts ...string) bool {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // An unreadable process has none.
	return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(maps, []byte(part)) })
}

// Sockets names the sockets that the processes have open.
func Sockets(pids []int) (sockets []string) {
	for _, pid := range pids {
		dir := fmt.Sprintf("/proc/%d/fd/", pid)
		for _, fd := range numberedEntries(dir) {
			target, _ := os.Readlink(dir + strconv.Itoa(fd)) // The descriptor may just have been closed.
			if strings.HasPrefix(target, "socket:") {
				sockets = append(sockets, target)
			}
		}
	}
	return sockets
}

// Sleeps gives how often each of a process's threads with this name has gone to sleep.
func Sleeps(pid int, name string) (counts []int) {
	dir := fmt.Sprintf("/proc/%d/task/", pid)
	for _, thread := range numberedEntries(dir) {
		status := dir + strconv.Itoa(thread) + "/status"
		if statusField(status, "Name") == name {
			n, _ := strconv.Atoi(statusField(status, "voluntary_ctxt_switches")) // The thread may just have ended.
			counts = append(counts, n)
		}
	}
	return counts
}

// statusField reads a field of a status file in /proc, or gives "".
func statusField(file, name string) string {
	status, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(status), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

package proctree

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick is the unit of time in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// statCPU is the place of the first of four CPU times: the process's own, and those of children that it has reaped.
const statCPU = 11

// A Member is a live process of a tree.
type Member struct {
	Pid, Parent int
	process     proc
}

// Members lists the tree's live processes, parents first.
func (t Tree) Members() (members []Member) {
	t.walk(func(p proc, _ bool) { members = append(members, Member{Pid: p.pid, Parent: p.parent, process: p}) })
	return members
}

// Used gives the CPU time that the process has used, and the bytes that it has read and written.
// Those leave out send and recv on sockets.
func (m Member) Used() (cpu time.Duration, moved int64) {
	if fields := statFields(m.file("stat")); len(fields) > statStartTime {
		for _, field := range fields[statCPU : statCPU+4] {
			ticks, _ := strconv.Atoi(string(field)) // The kernel writes these as integers.
			cpu += time.Duration(ticks) * clockTick
		}
	}
	counters, _ := os.ReadFile(m.file("io")) // Not every kernel keeps them.
	for line := range strings.Lines(string(counters)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if name == "rchar" || name == "wchar" || name == "read_bytes" { // The last has the pages of mapped files.
			n, _ := strconv.ParseInt(value, 10, 64)
			moved += n
		}
	}
	return cpu, moved
}

// Files gives what each of the process's descriptors leads to, by the path in /proc that opens it.
func (m Member) Files() map[string]string {
	files := map[string]string{}
	for _, fd := range numberedEntries(m.file("fd")) {
		path := m.file("fd/" + strconv.Itoa(fd))
		if target, err := os.Readlink(path); err == nil {
			files[path] = target
		}
	}
	return files
}

// Environment is the one that the process began with, or empty if that cannot be read.
func (m Member) Environment() []string {
	block, _ := os.ReadFile(m.file("environ"))
	return strings.Split(string(block), "\x00")
}

// A Thread is one of a Member's threads.
type Thread struct {
	member Member
	id     int
}

// Thread gives the thread with an id, or the main thread if there is none such.
func (m Member) Thread(id int) Thread {
	t := Thread{m, id}
	if t.state() == 0 {
		t.id = m.Pid
	}
	return t
}

// IsRunnable reports whether the thread has a processor, or waits for one.
func (t Thread) IsRunnable() bool { return t.state() == 'R' }

// Turns is how often the thread has left a processor, or 0 if the kernel does not say.
func (t Thread) Turns() (turns int) {
	for _, field := range []string{"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"} {
		n, _ := strconv.Atoi(statusField(t.file("status"), field))
		turns += n
	}
	return turns
}

// Ask sends the thread a signal, but only if that would run a handler now. It reports whether it did.
func (t Thread) Ask(sig syscall.Signal) bool {
	state := t.state()
	isStopped := state == 'T' || state == 't'
	if isStopped || t.has("SigBlk", sig) || t.has("SigPnd", sig) || !t.has("SigCgt", sig) {
		return false
	}
	now, lives := readProc(t.member.Pid)
	if !lives || now.identity != t.member.process.identity {
		return false
	}
	return unix.Tgkill(t.member.Pid, t.id, sig) == nil
}

// IsAnswering reports whether the signal's handler has yet to return.
func (t Thread) IsAnswering(sig syscall.Signal) bool {
	return t.has("SigPnd", sig) || t.has("SigBlk", sig)
}

func (t Thread) has(set string, sig syscall.Signal) bool {
	return listsSignal(t.file("status"), set, sig)
}

// state is 0 for a thread that is not there.
func (t Thread) state() byte {
	if fields := statFields(t.file("stat")); len(fields) > statState {
		return fields[statState][0]
	}
	return 0
}

func (m Member) file(name string) string { return fmt.Sprintf("/proc/%d/%s", m.Pid, name) }
func (t Thread) file(name string) string { return t.member.file(fmt.Sprintf("task/%d/%s", t.id, name)) }

// statFields gives the fields after the name, which may itself hold blanks and parentheses.
func statFields(file string) [][]byte {
	stat, _ := os.ReadFile(file) // A process that has ended has none.
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}

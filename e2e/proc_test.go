package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// proc is a process that a test started, in a process group of its own. Its
// output goes to files, so nothing that it leaves behind can block the test.
type proc struct {
	box     *box
	cmd     *exec.Cmd
	streams string
	done    chan struct{}
}

// program prepares any program, which may be adjusted through cmd before start.
func (b *box) program(argv ...string) *proc {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.dir, slices.Clone(b.env), &syscall.SysProcAttr{Setpgid: true}
	p := &proc{box: b, cmd: cmd, streams: b.path(fmt.Sprintf(".streams/%d", len(b.procs))), done: make(chan struct{})}
	b.procs = append(b.procs, p)
	return p
}

// muster prepares muster with args.
func (b *box) muster(args ...string) *proc { return b.program(append([]string{b.binary}, args...)...) }

// start starts muster with args.
func (b *box) start(args ...string) *proc {
	b.t.Helper()
	return b.muster(args...).start()
}

// run runs muster with args, and checks its exit code.
func (b *box) run(code int, args ...string) *proc {
	b.t.Helper()
	return b.start(args...).expect(code)
}

// serve starts `muster serve` and gives its address.
func (b *box) serve(flags ...string) (*proc, string) {
	b.t.Helper()
	p := b.start(append([]string{"serve"}, flags...)...)
	return p, p.firstLine()
}

// join starts an executor at an index that runs a shell script.
func (b *box) join(address string, index int, script string, flags ...string) *proc {
	b.t.Helper()
	return b.start(slices.Concat([]string{"run", "--join", address, "--index", strconv.Itoa(index)}, flags, []string{"--", "sh", "-c", script})...)
}

func (p *proc) start() *proc {
	p.box.t.Helper()
	open := func(name string) *os.File {
		f, err := os.Create(p.streams + name)
		p.box.must(err)
		return f
	}
	stdout, stderr := open(".out"), open(".err")
	defer stdout.Close()
	defer stderr.Close()
	if p.cmd.Stdout == nil {
		p.cmd.Stdout = stdout
	}
	if p.cmd.Stderr == nil {
		p.cmd.Stderr = stderr
	}
	p.box.must(p.cmd.Start())
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait()
	}()
	return p
}

func (p *proc) stream(name string) string {
	data, _ := os.ReadFile(p.streams + name)
	return string(data)
}

func (p *proc) stdout() string { return p.stream(".out") }
func (p *proc) stderr() string { return p.stream(".err") }
func (p *proc) pid() int       { return p.cmd.Process.Pid }

func (p *proc) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// wholeLines is stdout and then stderr, each without an unfinished last line.
// A line can come in pieces: Python's print writes the newline by itself.
func (p *proc) wholeLines() (text string) {
	for _, stream := range []string{p.stdout(), p.stderr()} {
		text += stream[:strings.LastIndex(stream, "\n")+1]
	}
	return text
}

// awaitOutput waits for text on stdout or stderr, and for the rest of its line.
func (p *proc) awaitOutput(text string) {
	p.box.t.Helper()
	p.awaitThat(fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.wholeLines(), text) })
}

// awaitUnfinished waits for text on stdout whose line need not end, such as a prompt.
func (p *proc) awaitUnfinished(text string) {
	p.box.t.Helper()
	p.awaitThat(fmt.Sprintf("the output %q", text), func() bool { return strings.Contains(p.stdout(), text) })
}

// awaitThat is await that gives up as soon as the process has ended.
func (p *proc) awaitThat(what string, condition func() bool) {
	p.box.t.Helper()
	p.box.await(what, func() bool {
		ended := p.ended()
		if condition() {
			return true
		}
		if ended {
			p.box.t.Fatalf("%q ended before %s", p.cmd.Args, what)
		}
		return false
	})
}

func (p *proc) firstLine() string {
	p.box.t.Helper()
	p.awaitThat("a line on stdout", func() bool { return strings.Contains(p.stdout(), "\n") })
	line, _, _ := strings.Cut(p.stdout(), "\n")
	return line
}

func (p *proc) signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// signalGroup signals the process group, as YARN and terminals do.
func (p *proc) signalGroup(sig syscall.Signal) { _ = syscall.Kill(-p.pid(), sig) }

// supervisor gives the pid of a front's supervisor.
func (p *proc) supervisor() (pid int) {
	p.box.t.Helper()
	p.awaitThat("a supervisor", func() bool {
		for candidate := range p.box.processes() {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", candidate))
			if strings.HasPrefix(string(status), "Name:\tsupervisor\n") && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.pid())) {
				pid = candidate
			}
		}
		return pid != 0
	})
	return pid
}

// wait gives the exit code as a shell would.
func (p *proc) wait() int {
	p.box.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.box.t.Fatalf("%q did not end; processes: %v", p.cmd.Args, p.box.processes())
	}
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *proc) expect(code int) *proc {
	p.box.t.Helper()
	if got := p.wait(); got != code {
		p.box.t.Fatalf("%q exited with %d, want %d", p.cmd.Args, got, code)
	}
	return p
}

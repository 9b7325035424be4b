package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"muster/internal/run/record"
)

// mess leaves descendants of every awkward kind, all holding stdout, and then
// writes a line that it never finishes.
const mess = `
sleep 1000 &
( (sleep 1000 &) & )
setsid sh -c 'touch a; exec sleep 1000' &
sh -c 'trap "" TERM; touch b; exec sleep 1000' &
setsid sh -c 'trap "" TERM; touch c; for i in $(seq 300); do (sleep 1000 &); sleep 0.01; done; sleep 1000' &
sh -c 'touch d; kill -STOP $$' &
until [ -e a -a -e b -a -e c -a -e d ]; do sleep 0.01; done
printf 'first\nunfinished'
`

const messOutput = "first\nunfinished"

// withBoard gives the box a stand-in for TensorBoard that has a child, as the
// real one has. Tests tagged real do the same with the real one.
func (b *box) withBoard() {
	b.write("bin/tensorboard", "#!/bin/sh\nsleep 1000 &\nE2E_ROLE=board exec "+os.Args[0]+" \"$@\"\n")
	b.setenv("MUSTER_TENSORBOARD=lead", "PATH="+b.path("bin")+":/usr/bin:/bin")
}

// startMess starts a run of mess that goes on to then, once TensorBoard answers.
func (b *box) startMess(prepare func(*proc), then string, flags ...string) *proc {
	b.withBoard()
	script := mess + `until [ -e "$MUSTER_RUN_DIR/tensorboard.url" ]; do sleep 0.01; done; touch ready; ` + then
	p := b.muster(append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...)
	if prepare != nil {
		prepare(p)
	}
	p.start().awaitThat("the mess", func() bool { return b.exists("ready") })
	return p
}

func (b *box) expectOutput(want string) {
	b.t.Helper()
	if got := b.attemptFile("worker:0", 1, record.OutputFile); got != want {
		b.t.Errorf("output.log holds %q, want %q", clip(got), clip(want))
	}
}

func TestCommandEndsAndLeavesAMess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		end    string
		status record.Status
		code   int
		reason record.Reason
	}{
		{"exit 0", record.Succeeded, 0, ""},
		{"exit 3", record.Failed, 3, record.ReasonExit},
		{"kill -KILL $$", record.Failed, 137, record.ReasonSignal},
		{"kill -TERM $$", record.Failed, 143, record.ReasonSignal},
	} {
		t.Run(c.end, func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			p := b.startMess(nil, c.end, "--grace", "200ms").expect(c.code)
			b.expectRun(c.status, c.code, c.reason)
			b.expectOutput(messOutput)
			if p.stdout() != messOutput {
				t.Errorf("stdout is %q", p.stdout())
			}
		})
	}
}

func TestSignalStopsAMess(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			p := b.startMess(nil, "exec sleep 1000", "--grace", "200ms")
			// They go on arriving through every stage of the cleanup.
			b.await("muster to end", func() bool {
				p.signalGroup(sig)
				return p.ended()
			})
			p.expect(143)
			b.expectRun(record.Killed, 143, record.ReasonStopped)
			b.expectOutput(messOutput)
		})
	}
}

// The grace is an hour in these, so they end only if it is cut short.
func TestKilledFrontStillCleansUp(t *testing.T) {
	t.Parallel()
	for name, signals := range map[string][]syscall.Signal{"alone": {syscall.SIGKILL}, "as YARN does": {syscall.SIGTERM, syscall.SIGKILL}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			p := b.startMess(nil, "trap '' TERM; touch deaf; exec sleep 1000", "--grace", "1h")
			b.awaitFile("deaf")
			for _, sig := range signals {
				p.signalGroup(sig)
				if sig == syscall.SIGTERM {
					// The stop is on record while the command still has its grace.
					b.await("the record of the stop", func() bool { return b.record().Status == record.Killed })
				}
			}
			b.awaitNoProcesses()
			b.expectRun(record.Killed, 137, record.ReasonStopped)
			b.expectOutput(messOutput)
			if left := b.glob("tmp/*"); len(left) > 0 {
				t.Errorf("spools left: %v", left)
			}
		})
	}
}

func TestKilledLaunchStillCleansUp(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	p := b.start("launch", "--workers", "2", "--grace", "1h", "--", "sh", "-c", "trap '' TERM; "+mess+"touch ready$RANK; sleep 1000")
	b.awaitFile("ready0", "ready1")
	p.signalGroup(syscall.SIGKILL)
	b.awaitNoProcesses()
	b.expectRun(record.Killed, 137, record.ReasonStopped)
	b.expectOutput(messOutput)
}

func TestKilledSupervisorIsSweptUpAfter(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	p := b.startMess(nil, "exec sleep 1000")
	// What the supervisor has yet to read from the command's pipe dies with it.
	b.await("the output in the log", func() bool {
		return b.attemptFile("worker:0", 1, record.OutputFile) == messOutput
	})
	b.must(syscall.Kill(p.supervisor(), syscall.SIGKILL))
	p.expect(125)
	b.expectNoProcesses()
	expectContains(t, p.stderr(), "the supervisor was killed by SIGKILL")
	b.expectRun(record.Failed, 125, record.ReasonLost)
	b.expectOutput(messOutput)
}

func TestKilledSupervisorIsSweptUpAfterThoughItsCommandIsGone(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write("bin/train", "#!/bin/sh\nrm bin/train; touch ready; sleep 1000\n")
	p := b.start("run", "--", "bin/train")
	b.awaitFile("ready")
	b.must(syscall.Kill(p.supervisor(), syscall.SIGKILL))
	p.expect(125)
	b.expectNoProcesses()
	b.expectRun(record.Failed, 125, record.ReasonLost)
}

func TestASupervisorThatIsKilledWhileItGivesHelpIsReported(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	unread, full, err := os.Pipe()
	b.must(err)
	defer unread.Close()
	defer full.Close()
	size, err := unix.FcntlInt(full.Fd(), unix.F_GETPIPE_SZ, 0)
	b.must(err)
	_, err = full.Write(make([]byte, size))
	b.must(err)
	p := b.muster("run", "--help")
	p.cmd.Stdout = full
	b.must(syscall.Kill(p.start().supervisor(), syscall.SIGKILL))
	expectContains(t, p.expect(125).stderr(), "the supervisor was killed by SIGKILL")
}

func TestTheFrontsOwnVariableIsRefused(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	if seen := b.run(0, "run", "--", "env").stdout(); strings.Contains(seen, "_MUSTER_FRONT") {
		t.Errorf("the command has it: %s", seen)
	}
	b.setenv("_MUSTER_FRONT_FD=")
	expectContains(t, b.run(125, "run", "--", "true").stderr(), "_MUSTER_FRONT_FD is muster's own variable; unset it")
}

func TestASupervisorRunsNothingIfItsFrontDiedBeforeItCaughtSignals(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.setenv("_MUSTER_FRONT_FD=3")
	p := b.program("sh", "-c", `"$0" run -- touch ran 3</dev/null`, b.binary).start().expect(125)
	expectContains(t, p.stderr(), "before anything had started")
	if b.exists("ran") || b.exists("muster-runs") {
		t.Error("it began a run")
	}
}

func TestOnlyTheSupervisorInitialisesTheLibraries(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.setenv("GODEBUG=inittrace=1")
	trace := b.run(0, "run", "--", "true").stderr()
	for name, want := range map[string]int{"os": 2, "encoding/json": 1, "net/http": 1} {
		if got := strings.Count(trace, "init "+name+" @"); got != want {
			t.Errorf("%s is initialised in %d processes, want %d; see package front on its imports", name, got, want)
		}
	}
}

func TestFrontSparesWhatItDidNotStart(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	p := b.program("sh", "-c", "sleep 1000 & echo $!; exec muster run -- sh -c 'touch ready; sleep 1000'").start()
	b.awaitFile("ready")
	b.must(syscall.Kill(p.supervisor(), syscall.SIGKILL))
	p.expect(125)
	sidecar, _ := strconv.Atoi(p.firstLine())
	if left := b.processes(); len(left) != 1 || left[sidecar] == "" {
		t.Fatalf("want only the sidecar %d, have %v", sidecar, left)
	}
	b.must(syscall.Kill(sidecar, syscall.SIGKILL))
	b.awaitNoProcesses()
}

func TestLifeline(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	r, w, err := os.Pipe()
	b.must(err)
	defer r.Close()
	p := b.startMess(func(p *proc) { p.cmd.Stdin = r }, "cat; touch read; exec sleep 1000", "--lifeline", "--grace", "200ms")
	b.awaitFile("read") // The command's stdin is not the lifeline.
	b.must(w.Close())
	p.expect(143)
	expectContains(t, b.expectRun(record.Killed, 143, record.ReasonStopped).Cause.Message, "the lifeline closed")
	b.expectOutput(messOutput)
}

func TestSaveCompletesAfterItsShellHasDied(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write("trainer", `#!/bin/sh
trap 'echo TERM >> signals; until [ -e may-finish ]; do sleep 0.01; done; echo saved; exit' TERM
touch ready; sleep 1000 & wait`)
	p := b.start("run", "--grace", "1h", "--", "sh", "-c", "./trainer; echo never")
	b.awaitFile("ready")
	p.signal(syscall.SIGTERM)
	b.awaitFile("signals")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		p.signal(sig) // None of these changes anything.
	}
	b.await("the record of the stop", func() bool { return b.record().Status == record.Killed })
	b.write("may-finish", "")
	p.expect(143)
	b.expectOutput("saved\n")
}

// counter logs each signal that it gets, and ends when told to.
const counter = `#!/bin/sh
for s in TERM USR1 USR2; do trap "echo $s >> $1.signals" $s; done
touch $1.ready; until [ -e finish ]; do sleep 0.01; done`

func TestOneSIGTERMAndOnlyForTheCommand(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write("counter", counter)
	p := b.start("run", "--grace", "1h", "--", "sh", "-c", "./counter child & exec ./counter command")
	b.awaitFile("child.ready", "command.ready")
	want := ""
	for _, sig := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGTERM, syscall.SIGUSR2} {
		p.signal(sig)
		want += map[syscall.Signal]string{syscall.SIGUSR1: "USR1\n", syscall.SIGTERM: "TERM\n", syscall.SIGUSR2: "USR2\n"}[sig]
		b.await(want, func() bool { return b.exists("command.signals") && b.read("command.signals") == want })
		if sig == syscall.SIGTERM {
			p.signal(syscall.SIGTERM)
			b.must(syscall.Kill(p.supervisor(), syscall.SIGTERM))
		}
	}
	if b.exists("child.signals") {
		t.Errorf("the child of a live command got %q", b.read("child.signals"))
	}
	b.write("finish", "")
	p.expect(0) // The command's own code.
	b.expectRun(record.Killed, 0, record.ReasonStopped)
	if got := b.read("command.signals"); got != want {
		t.Errorf("the command got %q", got)
	}
}

func TestSignalTreeAndSecondInterrupt(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write("counter", counter)
	p := b.start("run", "--grace", "1h", "--signal-tree", "--", "sh", "-c", "./counter child & exec ./counter command")
	b.awaitFile("child.ready", "command.ready")
	p.signal(syscall.SIGINT)
	b.awaitFile("child.signals", "command.signals")
	p.signal(syscall.SIGINT)
	p.expect(137)
	b.expectRun(record.Killed, 137, record.ReasonStopped)
}

func TestSignalBeforeTheCommandStarts(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	server, address := b.serve("--workers", "2")
	waiting := b.join(address, 0, "touch ran")
	server.awaitOutput("worker:0 joined")
	waiting.signal(syscall.SIGHUP)
	waiting.expect(129)
	server.awaitOutput("is gone") // If the signal came before its welcome, it has only hung up.

	// Its place is free again, and a signal to the server releases the next holder.
	next := b.join(address, 0, "touch ran")
	b.awaitEvent("joined", 2)
	server.signal(syscall.SIGTERM)
	server.expect(143)
	next.expect(143)
	b.expectRun(record.Killed, 143, record.ReasonStopped)

	searching := b.join(address, 0, "touch ran")
	searching.awaitOutput("waiting for the server")
	searching.signal(syscall.SIGINT)
	searching.expect(130)
	if b.exists("ran") {
		t.Error("the command ran")
	}
}

func TestBrokenOrUnreadStdout(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for i := 1; i <= 60000; i++ {
		fmt.Fprintln(&lines, i)
	}
	for _, command := range []string{"run", "launch"} {
		t.Run(command+" closed", func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			r, w, err := os.Pipe()
			b.must(err)
			defer w.Close()
			b.must(r.Close())
			p := b.muster(command, "--", "seq", "60000")
			p.cmd.Stdout, p.cmd.Stderr = w, w
			p.start().expect(0)
			b.expectOutput(lines.String())
		})
		t.Run(command+" unread", func(t *testing.T) {
			t.Parallel()
			b := newBox(t)
			r, w, err := os.Pipe()
			b.must(err)
			defer r.Close()
			defer w.Close()
			// It writes far more than pipes hold, and all of it before it acts on the stop.
			const script = "trap 'exit 9' TERM; seq 60000; head -c 5000000 /dev/zero; sleep 1000 & wait"
			p := b.muster(command, "--grace", "1h", "--", "sh", "-c", script)
			p.cmd.Stdout, p.cmd.Stderr = w, w
			p.start()
			b.await("output", func() bool {
				info, err := os.Stat(b.inRun("tasks/worker-0/attempt.1/output.log"))
				return err == nil && info.Size() > 0
			})
			p.signal(syscall.SIGTERM)
			p.wait()
			if run := b.record(); run.Status != record.Killed || run.Finished.IsZero() {
				t.Errorf("the record is %s", record.Encode(run))
			}
			if log := b.attemptFile("worker:0", 1, record.OutputFile); !strings.HasPrefix(log, lines.String()) {
				t.Errorf("output.log has %d bytes", len(log))
			}
		})
	}
}

func TestSlowReaderGetsAllOfAFailingCommand(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	p := b.program("sh", "-c", `muster run -- sh -c 'head -c 500000 /dev/zero; exit 3' | { until grep -qs FAILED muster-runs/*/*/*/run.json; do sleep 0.05; done; sleep 1; wc -c; }`)
	if got := p.start().expect(0).stdout(); got != "500000\n" {
		t.Errorf("the reader got %s bytes", got)
	}
}

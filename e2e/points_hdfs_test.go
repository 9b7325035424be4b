//go:build real

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"muster/internal/testenv"
	"muster/internal/testenv/chaos"
	"muster/internal/testenv/hadoop"
)

func onHDFS(t *testing.T) pointBox {
	b := newBox(t)
	stored := newHDFSRun(b)
	return pointBox{b, stored.logdir, func(name string) string {
		return stored.ReadFile(t, stored.logdir+path.Join("/local/launcher/run.1", name))
	}, func(from, to string) {
		stored.FS(t, "-mkdir", "-p", stored.URI+path.Dir(strings.TrimPrefix(to, stored.URI)))
		stored.FS(t, "-put", "-f", from, to)
		stored.FS(t, "-chown", "-R", hadoop.User, stored.logdir)
	}}
}

func TestRestorePointsOnHDFS(t *testing.T) {
	t.Parallel()
	runPointTests(t, onHDFS)
}

// onHost starts muster with a disk of its own at $TMPDIR.
func (b *box) onHost(size string, args ...string) *proc {
	return b.program(slices.Concat([]string{"unshare", "--mount", "--propagation", "private", "sh", "-ec",
		`mount -t tmpfs -o size=` + size + ` disk "$TMPDIR"; exec "$@"`, "host", b.binary}, args)...).start()
}

func (b pointBox) gangOnHosts(workers int, size, script string, flags ...string) (server *proc, members []*proc) {
	server, address := b.serve(append([]string{"--workers", fmt.Sprint(workers), "--logdir", b.logdir}, flags...)...)
	for i := range workers {
		members = append(members, b.onHost(size, "run", "--join", address, "--index", fmt.Sprint(i), "--", "sh", "-c", script))
	}
	return server, members
}

func TestARankSavesAtThePathThatTheLeadSent(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	server, members := b.gangOnHosts(2, "8m", `[ $RANK = 0 ] && echo "$MUSTER_OUTPUT_DIR/epoch-1" >broadcast; until [ -s broadcast ]; do sleep 0.02; done
		mkdir -p "$(cat broadcast)"; echo weights >"$(cat broadcast)/shard-$RANK"`)
	for _, p := range append(members, server) {
		p.expect(0)
	}
	expectContains(t, b.start(b.args("launch", "echo */*")...).expect(0).stdout(), "epoch-1/shard-0 epoch-1/shard-1")
}

func TestShardsThatNoOneDiskCouldHold(t *testing.T) {
	t.Parallel()
	for restore, code := range map[string]int{"own": 0, "all": 125} {
		server, members := onHDFS(t).gangOnHosts(4, "8m", `[ $MUSTER_ATTEMPT = 2 ] && exec test -s "$MUSTER_OUTPUT_DIR/shard-$RANK"
			head -c 2500K /dev/urandom >"$MUSTER_OUTPUT_DIR/shard-$RANK"; trap 'exit 143' TERM; touch saved$RANK
			until [ $(ls saved? | wc -l) = 4 ]; do sleep 0.02; done; exit 42`, "--max-restarts", "1", "--restore", restore)
		server.expect(code)
		if code != 0 {
			expectContains(t, server.stderr(), "--restore own")
		}
		for _, p := range members {
			p.wait()
		}
	}
}

func TestAnExecutorThatWasReplacedWakes(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	server, address := b.serve("--logdir", b.logdir, "--max-restarts", "1", "--heartbeat-timeout", "5s")
	const script = gate + `echo attempt $MUSTER_ATTEMPT >"$MUSTER_OUTPUT_DIR/model.pt"; [ $MUSTER_ATTEMPT = 2 ] || gate saved`
	old := b.join(address, 0, script)
	b.awaitFile("saved")
	frozen := old.freeze()
	b.join(address, 0, script, "--standby").expect(0)
	server.expect(0)
	chaos.Signal(frozen, syscall.SIGCONT)
	old.wait()
	expectContains(t, b.start(b.args("launch", "cat model.pt")...).expect(0).stdout(), "attempt 2")
}

func TestSyncOfAKilledSpool(t *testing.T) {
	t.Parallel()
	for _, continued := range []bool{false, true} {
		b := onHDFS(t)
		p := b.script(gate+"echo old >.t; sleep 0.05; mv .t model.pt; echo line >train.log; gate saved", "--sync-interval", "1h")
		b.awaitFile("saved")
		p.killHost()
		spool, want := b.glob("tmp/muster-spool-*")[0], "old\n"
		if continued {
			want = "new\n"
			b.script("echo new >model.pt").expect(0)
		}
		said := b.run(0, "sync", spool).stderr()
		if continued {
			expectContains(t, said+b.read("unfinished/attempt.1/model.pt"), "in no restore point", "old\n")
		}
		b.expectSeen("cat model.pt train.log", want+"line\n")
		if len(b.glob("tmp/*")) > 0 {
			t.Errorf("left on the local disk: %v", b.glob("tmp/*"))
		}
	}
}

func TestASweepOfTheDiskRemovesNothingFromTheStore(t *testing.T) {
	t.Parallel()
	for _, sweep := range []string{`sleep 1.1; echo "e $TMPDIR - - - 1s" >$HOME/clean.conf; systemd-tmpfiles --clean $HOME/clean.conf; test -e best.pt`, `rm -rf "$PWD"`} {
		b := onHDFS(t)
		p := b.script(gate + "echo weights >best.pt; gate saved; " + sweep)
		p.awaitPoint(b.logdir, 8)
		b.write("saved.go", "")
		p.expect(0)
		b.expectSeen("cat best.pt", "weights\n")
	}
}

func TestASurvivorDownloadsNothingThatItHas(t *testing.T) {
	t.Parallel()
	p := onHDFS(t).script(`[ -e model.pt ] || echo weights >model.pt; stat -c %i model.pt; [ $MUSTER_ATTEMPT = 2 ] || exit 42`, "--max-restarts", "1")
	if inodes := strings.Fields(p.expect(0).stdout()); len(inodes) != 2 || inodes[0] != inodes[1] {
		t.Errorf("the file's inodes were %v", inodes)
	}
}

func TestADamagedPointIsNeverRestored(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	b.script("echo one >model.pt").expect(0)
	b.script("echo two >model.pt").expect(0)
	b.write("other", "eno\n")
	b.copyIn(b.path("other"), "local/launcher/run.1/"+regexp.MustCompile(`data/[^"]*`).FindString(b.read("ledger/1/point.1.json")))
	expectContains(t, b.script("true", "--from-point", "1").expect(125).stderr(), "model.pt", "damaged")
}

func TestAWriteThroughAMappingIsStored(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	b.write("count.py", "import mmap\nwith open('buffer', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m:\n    print(m[0])\n    m[0] += 1\n")
	for want := range 3 {
		p := b.onHost("8m", b.args("run", "[ -e buffer ] || head -c 4096 /dev/zero >buffer; "+testenv.Tool(t, "torch", "python")+" $HOME/count.py")...)
		if got := p.expect(0).stdout(); got != fmt.Sprintln(want) {
			t.Errorf("run %d found %q", want, got)
		}
	}
}

func TestALogThatIsRewrittenIsStoredWhole(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	p := b.script(gate + `seq -f '%g,0.123456789' 120000 >metrics.log; gate first
		seq -f '%g,0.123456789,' 120000 >$HOME/wider; cat $HOME/wider 1<>metrics.log; gate second`)
	b.awaitFile("first")
	for _, end := range []string{"\n120000,0.123456789\n", "\n120000,0.123456789,\n"} {
		p.awaitThat("the file in HDFS", func() bool {
			log := b.logdir + "/local/launcher/run.1/files/metrics.log"
			stored, _ := hadoop.Shared(t, hadoop.Options{}).TryReadFile(t, log)
			return strings.HasSuffix(stored, end) && strings.Count(stored, ",") == 120000*strings.Count(end, ",")
		})
		b.write("first.go", "")
	}
	p.killHost()
}

func TestTheSpoolFreesWhatItHasShipped(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	p := b.onHost("12m", b.args("run", `for i in $(seq 8); do yes 123456789 | head -c 3000000
		until [ $(du -sk $TMPDIR | cut -f1) -lt 4000 ]; do sleep 0.05; done; done; head -c 1M /dev/zero >model.pt`)...).expect(0)
	if stored := b.read("tasks/worker-0/attempt.1/output.log"); stored != p.stdout() || len(stored) != 24000000 {
		t.Errorf("%d bytes were stored", len(stored))
	}
}

func TestTheSpoolOfAKilledExecutorIsShipped(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	p := b.start(b.args("launch", `[ $MUSTER_ATTEMPT = 2 ] && exit; echo last words; echo weights >model.pt
		awk '/PPid/ {print $2}' /proc/$PPID/status >$HOME/front; sleep 1000`, "--max-restarts", "1", "--sync-interval", "1h")...)
	p.awaitThat("the command", func() bool {
		return b.exists("front") && b.box.read("front") != "" && strings.Contains(p.stdout(), "last words")
	})
	b.await("the spooled line", func() bool {
		return slices.ContainsFunc(b.glob("tmp/*/log.*"), func(name string) bool {
			data, _ := os.ReadFile(name)
			return string(data) == "last words\n"
		})
	})
	var front int
	_, err := fmt.Sscan(b.box.read("front"), &front)
	b.must(err)
	chaos.Kill(func() []int { return chaos.Family(front) })
	p.expect(0)
	expectContains(t, b.run(0, "logs", "--logdir", b.logdir, "--attempt", "1", "last").stdout(), "last words")
	if len(b.glob("tmp/*")) > 0 {
		t.Errorf("left on the local disk: %v", b.glob("tmp/*"))
	}
}

func TestTheTrainerGetsTheDiskBeforeACapture(t *testing.T) {
	t.Parallel()
	const script = `for i in 1 2 3; do head -c 5M /dev/urandom >model.pt || exit; sleep 1; done; cksum <model.pt`
	t.Run("HDFS", func(t *testing.T) {
		b := onHDFS(t)
		p := b.onHost("8m", b.args("run", script)...).expect(0)
		b.expectSeen("cksum <model.pt", p.stdout())
		if strings.Count(p.stderr(), "no room") != 1 {
			t.Error("want one warning")
		}
	})
	t.Run("directory", func(t *testing.T) {
		b := onDirectory(t)
		b.logdir = b.path("tmp/runs")
		if strings.Count(b.onHost("8m", b.args("run", script)...).expect(0).stderr(), "no room") != 1 {
			t.Error("want one warning")
		}
	})
}

func TestARunThatWasClaimedOnAFullDiskStartsAgain(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.withMounts(`mkdir small; mount -t tmpfs -o size=1m disk small; head -c 2M /dev/zero >small/filler || true
		if muster run --logdir small/r --run-id 1 -- true; then exit 1; fi
		rm small/filler; exec muster run --logdir small/r --run-id 1 -- true`).expect(0)
}

// mountFUSE makes "mount" a file system that is not this host's own, as a network one is not.
func (b *box) mountFUSE(options ...string) (daemon *proc) {
	b.must(errors.Join(os.Mkdir(b.path("real"), 0o777), os.Mkdir(b.path("mount"), 0o777)))
	options = append(options, "attr_timeout=0", "entry_timeout=0")
	daemon = b.program("bindfs", "-f", "-o", strings.Join(options, ","), "real", "mount").start()
	b.write("real/mounted", "")
	daemon.awaitThat("the mount", func() bool { return len(b.glob("mount/*")) > 0 })
	b.t.Cleanup(func() {
		daemon.signal(syscall.SIGCONT)
		_ = syscall.Unmount(b.path("mount"), syscall.MNT_DETACH)
		daemon.signal(syscall.SIGKILL)
		daemon.wait()
	})
	return daemon
}

func TestRestorePointsOnAMountThatMustBePolled(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"killed while overwriting", "the host dies between two files of a save", "a file that stays open"} {
		t.Run(name, func(t *testing.T) {
			b := onDirectory(t)
			b.mountFUSE()
			b.must(os.Symlink("mount", b.logdir))
			pointTests[name](t, b)
		})
	}
}

func TestAMountThatHangsIsGivenUp(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.binary = released() // The calls that hang are goroutines that never end.
	daemon := b.mountFUSE()
	// This daemon takes each call and then waits, as one does for a server. No signal ends such a call.
	b.must(os.Mkdir(b.path("outer"), 0o777))
	outer := b.program("bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", "mount", "outer").start()
	outer.awaitThat("the mount", func() bool { return len(b.glob("outer/*")) > 0 })
	defer func() {
		daemon.signal(syscall.SIGCONT)
		_ = syscall.Unmount(b.path("outer"), syscall.MNT_DETACH)
		outer.signal(syscall.SIGKILL)
		outer.wait()
		b.await("the supervisor's end", func() bool { return len(b.processes()) == 1 })
	}()
	const script = gate + "gate started; echo bye"
	p := b.start("run", "--logdir", "outer/runs", "--upload-timeout", "2s", "--", "sh", "-c", script)
	b.awaitFile("started")
	daemon.signal(syscall.SIGSTOP)
	b.write("started.go", "")
	p.awaitOutput("muster sync")
	p.expect(125)
}

func TestASignalEndsALookForTheCommandOnAMountThatHangs(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b := newBox(t)
		daemon := b.mountFUSE()
		daemon.signal(syscall.SIGSTOP)
		before := len(b.processes())
		p := b.start("run", "--", "mount/train")
		p.supervisor()
		p.signal(sig)
		if sig == syscall.SIGTERM {
			p.expect(143)
		}
		b.await("the end of both processes", func() bool { return len(b.processes()) == before })
		daemon.signal(syscall.SIGCONT)
	}
}

func TestFilesThatAQuotaRefusedAreKeptThroughARestart(t *testing.T) {
	t.Parallel()
	b, cluster := onHDFS(t), hadoop.Shared(t, hadoop.Options{})
	p := b.script(gate+`[ $MUSTER_ATTEMPT = 2 ] && { gate again; exit; }
		gate started; echo weights >model.pt; exit 42`, "--max-restarts", "1", "--join-timeout", "5s")
	b.awaitFile("started")
	data := b.logdir + "/local/launcher/run.1/data"
	cluster.FS(t, "-mkdir", data)
	cluster.FS(t, "-chown", hadoop.User, data)
	cluster.SetQuota(t, data, 1, 1<<40)
	b.write("started.go", "")
	b.awaitFile("again")
	b.write("again.go", "")
	p.expect(0)
	if b.read("unfinished/attempt.1/model.pt") != "weights\n" || len(b.glob("tmp/*")) > 0 {
		t.Errorf("left on the local disk: %v", b.glob("tmp/*"))
	}
}

func TestTheEvaluatorIsGivenEachPointAndKeepsItsOwnFiles(t *testing.T) {
	t.Parallel()
	b := onHDFS(t)
	p := b.start(b.args("launch", `case $MUSTER_TASK in
		worker:0) for s in 1 2; do mkdir step-$s; echo $s >step-$s/model.pt; rm -rf step-$((s-1)); until [ -e $HOME/seen.$s ]; do sleep 0.02; done; done;;
		*) for s in 1 2; do until [ -e step-$s/model.pt -a ! -e step-$((s-1)) ]; do sleep 0.02; done; cat step-$s/model.pt >>scores; touch $HOME/seen.$s; done;; esac`, "--evaluator")...)
	p.expect(0)
	expectContains(t, b.start(b.args("launch", "echo * $(cat scores)")...).expect(0).stdout(), "] scores step-2 1 2\n")
}

func TestTheNextStartJudgesWhatADeadServersMembersLeft(t *testing.T) {
	t.Parallel()
	for _, open := range []func(*testing.T) pointBox{onDirectory, onHDFS} {
		b := open(t)
		server, members := b.gangOnHosts(2, "8m", `trap 'echo saved >"$MUSTER_OUTPUT_DIR/shard-$RANK"; exit 143' TERM; touch up$RANK; sleep 1000 & wait`, "--heartbeat-timeout", "3s")
		b.awaitFile("up0", "up1")
		server.killHost()
		for _, p := range members {
			p.wait()
		}
		expectContains(t, b.start(b.args("launch", "echo *")...).expect(0).stdout(), "] shard-0 shard-1\n")
	}
}

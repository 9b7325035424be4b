package proctree

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"muster/internal/host/front"
)

func TestMain(m *testing.M) {
	if err := front.BecomeSubreaper(); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// startUntilLine starts a script and waits for its first line.
func startUntilLine(t *testing.T, script string) *Process {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	p, err := Start(Spec{Argv: []string{"bash", "-c", script}, Env: os.Environ(), Stdout: w})
	w.Close()
	if err == nil {
		_, err = bufio.NewReader(r).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestTreeIsFoundWithAndWithoutTheKernelsLists(t *testing.T) {
	defer func(was func() bool) { kernelListsChildren = was }(kernelListsChildren)
	for _, listed := range slices.Compact([]bool{kernelListsChildren(), false}) {
		kernelListsChildren = func() bool { return listed }
		ctx, cancel := context.WithCancel(t.Context())
		wait, err := StartHelper(ctx, []string{"sleep", "1000"}, os.Environ(), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		// One of them has a name that looks like the fields after it.
		p := startUntilLine(t, `trap '' TERM; (setsid sleep 1000 &); sleep 1000 & printf ') Z 1 1' > /proc/$$/comm; echo; wait`)
		if pids := (Tree{}).Pids(); len(pids) != 3 {
			t.Errorf("listed %v: the tree is %v", listed, pids)
		}
		if killed, err := (Tree{}).Stop(expired()); !killed || err != nil || p.Wait().Code != 137 || len(Tree{}.Pids()) > 0 {
			t.Errorf("listed %v: Stop gave %v, %v", listed, killed, err)
		}
		if helpers := listedOrScanned(); len(helpers) != 1 {
			t.Errorf("listed %v: want the helper alone, have %v", listed, helpers)
		}
		cancel()
		if err := wait(); err == nil || !strings.Contains(err.Error(), "SIGKILL") {
			t.Errorf("the helper ended with %v", err)
		}
	}
}

func listedOrScanned() []proc { return childLister()(os.Getpid()) }

func TestAWalkFindsTheChildrenOfAProcessThatDiesDuringIt(t *testing.T) {
	parent := startUntilLine(t, `sleep 1000 & echo; wait`)
	visited := 0
	Tree{}.walk(func(p proc, _ bool) {
		visited++
		if visited > 1 {
			return
		}
		p.signal(syscall.SIGKILL)
		for !p.zombie {
			p, _ = readProc(p.pid)
		}
	})
	if visited != 2 {
		t.Errorf("the walk visited %d processes", visited)
	}
	parent.Wait()
	if _, err := (Tree{}).Stop(expired()); err != nil {
		t.Error(err)
	}
}

// Each generation starts the next in a new session and exits at once.
func TestKillCatchesAProcessThatKeepsMoving(t *testing.T) {
	startUntilLine(t, `trap '' TERM; export hop='[ $1 -lt 5000 ] && setsid -f sh -c "$hop" sh $(($1+1))'; sh -c "$hop" sh 0; echo`)
	if _, err := (Tree{}).Stop(expired()); err != nil || len(listedOrScanned()) > 0 {
		t.Errorf("Stop gave %v, and left %v", err, listedOrScanned())
	}
}

func TestHelpersChildrenEndWithIt(t *testing.T) {
	var out bytes.Buffer
	wait, err := StartHelper(t.Context(), []string{"sh", "-c", "sleep 1000 & echo out; echo err >&2; exit 3"}, os.Environ(), &out, &out)
	if err != nil {
		t.Fatal(err)
	}
	if err := wait(); err == nil || err.Error() != "sh exited with code 3" || out.Len() != 8 {
		t.Errorf("it ended with %v and wrote %q", err, &out)
	}
	if killed, _ := (Tree{}).Stop(t.Context()); killed || len(listedOrScanned()) > 0 {
		t.Errorf("left: %v", listedOrScanned())
	}
}

func TestDrainGivesWhatIsInAPipeThatNeverEnds(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	p := NewPipe(r)
	defer p.Close()
	_, _ = w.WriteString("unfinished")
	p.Drain()
	if got, err := io.ReadAll(p); string(got) != "unfinished" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestABroadcastMayHaveMissedANewProcessThatHasNoHandler(t *testing.T) {
	for _, c := range []struct {
		script  string
		age     time.Duration
		reached bool
	}{
		{"echo; kill -STOP $$", BroadcastWindow / 2, false},
		{"echo; kill -STOP $$", time.Second, true},
		{"trap : TERM; echo; kill -STOP $$", BroadcastWindow / 2, true},
	} {
		process := startUntilLine(t, c.script)
		p, _ := readProc(process.pid)
		born := time.Duration(p.started) * clockTick
		if now := sinceBoot(); born > now || born < now-time.Hour {
			t.Errorf("it was born at %s, and it is now %s", born, now)
		}
		if reached := (Tree{}).reachedBy(syscall.SIGTERM, born+c.age)[p.identity]; reached != c.reached {
			t.Errorf("%q at the age of %s: %t", c.script, c.age, reached)
		}
		process.Signal(syscall.SIGKILL)
		process.Wait()
	}
}

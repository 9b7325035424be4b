//go:build real

package e2e

import (
	"path/filepath"
	"syscall"
	"testing"

	"muster/internal/testenv"
)

// These tests have saves that only the Python hook can tell from whole ones.

func startCutShort(b pointBox, wrapper, way string) *proc {
	script := filepath.Join(testenv.Root(), "testdata/saves/cut_short.py")
	return b.start("run", "--logdir", b.logdir, "--run-id", "1", "--sync-interval", "200ms",
		"--", "sh", "-c", wrapper, "sh", "python", script, way)
}

func testAStepProvesNothingWhileAThreadSaves(t *testing.T) {
	const direct = `exec "$@"`
	b := onDirectory(t).withFramework("torch")
	p := startCutShort(b, direct, "thread")
	b.awaitStep(p, 1)
	b.write("go", "")
	expectContains(t, p.expect(137).stderr(), "a thread was still saving")
	if got := startCutShort(b, direct, "thread").expect(0).stdout(); got != "model.pt=1\n" {
		t.Errorf("the next attempt found %q", got)
	}
}

func testAWrapperCannotHideThatASaveFailed(t *testing.T) {
	const wrapper = `"$@" & trap 'kill $!; wait; exit 143' TERM; wait`
	b := onDirectory(t).withFramework("torch")
	p := startCutShort(b, wrapper, "stop")
	b.awaitStep(p, 1)
	p.signal(syscall.SIGTERM)
	p.expect(143)
	if got := startCutShort(b, wrapper, "stop").expect(0).stdout(); got != "model.pt=1 optimizer.pt=1\n" {
		t.Errorf("the next attempt found %q", got)
	}
}

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// The trainer saves only once muster has made a restore point of what it wrote at its start.
func TestDoctorTakesNoSettingsForASave(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.setenv("MUSTER_SYNC_INTERVAL=100ms")
	const trainer = `mkdir -p out; echo 'lr: 1' >out/args.yaml; echo words >out/vocabulary
		step=$(cat out/state 2>/dev/null || echo 0)
		until "$0" show --logdir "$TMPDIR"/muster-doctor-*/runs --field points.0.number last | grep -q .; do
			sleep 0.1
		done
		while :; do
			step=$((step + 1)); echo $step >$MUSTER_PROGRESS_FILE; sleep 0.1
			if [ $((step % 5)) = 0 ]; then echo $step >out/next; mv out/next out/state; fi
		done`
	said := b.run(0, "doctor", "--output", "out", "--", "sh", "-c", trainer, b.binary).stdout()
	expectContains(t, said, "restore point, of step", "ok    resume")
}

func TestDoctorKeepsAnyProgramFromOldCheckpoints(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ script, old, keptAt string }{
		{"echo new >saves/model.pt", "saves/model.pt", "saves/model.pt"},
		{"trap '' TERM; echo new >>ckpt/state", "ckpt/state", "ckpt/state"},
		{"echo new >work/state.7", "work/state.7", "work/state.7"},
		{"echo new >model.out.pt", "model.out.pt", "model.out.pt"},
		{"echo new >state.json", "state.json", "state.json"},
		{"echo new >log_reg.json", "log_reg.json", "log_reg.json"},
		{"echo new >model.txt", "model.txt", "model.txt"},
		{"echo new >step", "step", "step"},
		{"rm -r checkpoints", "checkpoints/vocab.txt", "checkpoints/vocab.txt"},
		{"rm -r saves", "saves/model.npz", "saves/model.npz"},
		{"echo new >next; mv next model.h5", "model.h5", "model.h5.before-doctor"},
	} {
		b := newBox(t)
		content := "binary\x00"
		if strings.HasSuffix(c.old, ".json") || strings.HasSuffix(c.old, ".txt") || c.old == "step" {
			content = "text"
		}
		b.write(c.old, content)
		said := b.run(125, "doctor", "--output", "out", "--", "sh", "-c", c.script).stderr()
		expectContains(t, said, "the old file "+c.old, c.keptAt)
		if got := b.read(c.keptAt); got != content {
			t.Errorf("after %q, %s holds %q", c.script, c.keptAt, got)
		}
	}
}

func TestDoctorLetsACommandAddToLogsAndMoveLinks(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write("checkpoints/log.csv", "loss\n")
	b.write("train.log.gz", "\x00")
	b.write("train_log.txt", "loss\n")
	b.write("wandb/run-1/summary.json", "{}")
	b.must(os.Symlink("run-1", b.path("wandb/latest-run")))
	const script = `echo 1 >>checkpoints/log.csv; echo 1 >>train.log.gz; echo 1 >>train_log.txt
		mkdir wandb/run-2; ln -sfn run-2 wandb/latest-run`
	expectContains(t, b.run(1, "doctor", "--output", "out", "--", "sh", "-c", script).stdout(), "had saved nothing")
	if copied := b.glob("wandb/run-2/*"); len(copied) > 0 {
		t.Errorf("doctor has written %v", copied)
	}
}

func TestDoctorGuardsACheckpointBesideADataset(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	for i := range 2100 {
		b.write(fmt.Sprintf("data/%d/%d.pt", i%3, i), "\x00")
	}
	const old = "runs/first/weights/best.pt"
	b.write(old, "binary\x00")
	b.write("run.sh", "rm -r runs")
	said := b.run(125, "doctor", "--output", "out", "--", "sh", "run.sh").stderr()
	expectContains(t, said, "can watch only", "the old file "+old)
	expectContains(t, b.read(old), "binary")
}

func TestDoctorFindsAPathInAShellsLine(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write(".saves/a.pt", "binary\x00") // The search of the working directory leaves out hidden ones.
	said := b.run(125, "doctor", "--", "sh", "-c", "true; echo new >'.saves/a.pt'").stderr()
	expectContains(t, said, ".saves/a.pt looks like a checkpoint")
	b.run(125, "doctor", "--output", "out", "--", "sh", "-c", "rm -r .saves&&true")
	expectContains(t, b.read(".saves/a.pt"), "binary")
}

func TestDoctorFindsAPathInAVariable(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write(".saves/a.pt", "binary\x00")
	b.run(125, "doctor", "--env", "SAVES=.saves", "--", "sh", "-c", `echo new >"$SAVES/a.pt"`)
	expectContains(t, b.read(".saves/a.pt"), "binary")
}

func TestDoctorLeavesAnOldFileThatTheCommandMovedToItsOutput(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.write(".store/best.pt", "binary\x00")
	b.must(os.Chtimes(b.path(".store/best.pt"), time.Time{}, time.Now().Add(-time.Hour)))
	b.write("run.sh", "mkdir -p out; mv .store/best.pt out/first.pt")
	said := b.run(1, "doctor", "--output", "out", "--", "sh", "run.sh").stderr()
	expectContains(t, said, "out/first.pt is older than this trial")
	expectContains(t, b.read("out/first.pt"), "binary")
}

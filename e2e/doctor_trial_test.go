package e2e

import (
	"os"
	"strings"
	"testing"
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

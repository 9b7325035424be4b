package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"muster/internal/run/record"
)

// These tests show the judge's evidence on the binary.

// saving has functions for scripts: `step N` reports a step, and `save NAME N` writes 100 kB that begin with N.
// A zero byte comes with N, since text that stays open for a sync interval is taken for a log.
// Files' times tick every few milliseconds, so a step is told from the writes around it only after such a tick.
// A step lasts until muster has read it, as the file's access time shows, since the next one overwrites it.
// A file system may keep no such times, so that wait has an end.
// `train N GATE` makes steps from N on until a gate opens. A muster that was held up waits for a later step.
const saving = gate + `step() { sleep 0.02; f=$MUSTER_PROGRESS_FILE
		echo $1 >"$f.new"; touch -ad @1 "$f.new"; mv "$f.new" "$f"
		for _ in $(seq 250); do sleep 0.02; [ $(stat -c %X "$f") = 1 ] || break; done; }
	train() { n=$1; until [ -e "$HOME/$2.go" ]; do step $n; n=$((n+1)); sleep 0.2; done; }
	save() { { printf '%s\n\0' $2; head -c 99999 /dev/zero; } >$1; }; `

// awaitStep waits for a point of the save at a step.
func (b pointBox) awaitStep(p *proc, step int64) (point record.Point) {
	b.t.Helper()
	p.awaitThat(fmt.Sprint("a point of step ", step), func() bool {
		time.Sleep(100 * time.Millisecond) // Each look starts a muster.
		points := b.shown(b.logdir).Points
		if len(points) > 0 { // The record follows the point.
			point = points[len(points)-1]
		}
		return point.Step == step
	})
	return point
}

// hourly is a sync interval with which no quiet can help.
const hourly = "--sync-interval=1h"

var evidenceTests = map[string]func(*testing.T, pointBox){
	"a step ends a save that is unlike the last": func(t *testing.T, b pointBox) {
		b.script(saving + `step 1; save last.pt 1; save best.pt 1; step 2`).expect(0)
		p := b.script(saving+`step 7; save last.pt 7; train 8`, hourly)
		if point := b.awaitStep(p, 7); point.Evidence != "step" {
			t.Errorf("the point is %+v", point)
		}
		p.killHost()
		b.expectSeen("head -qn1 last.pt best.pt", "7\n1\n")
	},
	"a save that a step has followed outlives a kill at once": func(_ *testing.T, b pointBox) {
		b.script(saving + `step 1; save 9f3a.bin 1; step 2`).expect(0)
		// A closing has no time. If a scan falls just before it, only a later change shows that it preceded the step.
		const dated = `save 07c1.bin 3; sleep 0.02; chmod 600 07c1.bin; `
		b.script(saving+`step 3; `+dated+`step 4; kill -9 $$`, hourly).expect(137)
		b.script(saving+`step 5; save e5d0.bin 5; kill -9 $$`, hourly).expect(137)
		b.expectSeen("ls", "07c1.bin\n9f3a.bin\n")
	},
	"a script that exits 143 vouches for no half of a save": func(_ *testing.T, b pointBox) {
		b.script(saving + `save model.pt 1; save optimizer.pt 1`).expect(0)
		p := b.script(saving + `trap 'exit 143' TERM; save model.pt 2; gate half & wait`)
		b.awaitFile("half")
		p.signal(syscall.SIGTERM)
		p.wait()
		b.expectSeen("head -qn1 model.pt optimizer.pt", "1\n1\n")
	},
	"a save that answers a stop needs no quiet": func(_ *testing.T, b pointBox) {
		p := b.script(saving+`trap 'sleep 0.02; save only.pt 5; exit 0' TERM; step 5; gate training & wait`, hourly)
		b.awaitFile("training")
		p.signal(syscall.SIGTERM)
		p.wait()
		b.expectSeen("head -n1 only.pt", "5\n")
	},
	"a log that is closed after a stop's signal holds up no save": func(_ *testing.T, b pointBox) {
		b.script(saving + `step 1; save last.pt 1; step 2`).expect(0)
		p := b.script(saving + `exec 3>>metrics.jsonl; echo row >&3
			trap 'sleep 0.02; save last.pt 5; echo row >&3; exec 3>&-; sleep 0.5; exit 0' TERM
			step 3; save last.pt 3; train 4 stored; gate training 3>&- & wait`)
		b.awaitStep(p, 3)
		b.write("stored.go", "")
		b.awaitFile("training")
		p.signal(syscall.SIGTERM)
		p.wait()
		b.expectSeen("head -n1 last.pt; cat metrics.jsonl", "5\nrow\nrow\n")
	},
	"three files with steps between them may be a first save in the background": func(_ *testing.T, b pointBox) {
		b.script(saving+`step 1; save model 1; step 2; save average 1; step 3; save optimizer 1
			step 4; step 5; kill -9 $$`, hourly).expect(137)
		b.expectSeen("ls", "")
	},
	"a first save is not finished if more follows its marker": func(_ *testing.T, b pointBox) {
		b.script(saving+`mkdir 1 2; save 1/model 1; echo {} >1/trainer_state.json
			sleep 0.02; save 2/model 2; exit 1`, hourly).expect(1)
		b.expectSeen("ls -d 2/model || true", "")
	},
	"one rank's marker does not vouch for another's part": func(_ *testing.T, b pointBox) {
		const part = saving + `part() { save $1-$RANK.bin $1; sleep 0.02; echo done >DONE-$1-$RANK; }; `
		launch := func(script string) *proc {
			return b.start(b.args("launch", part+script, "--workers", "2", "--save-marker", "DONE-*", hourly)...)
		}
		launch(`part 1`).expect(0)
		launch(`[ $RANK = 1 ] && exec sleep 1000; part 2; exit 1`).expect(1)
		expectContains(b.t, launch(`echo *.bin`).expect(0).stdout(), "] 1-0.bin 1-1.bin\n")
	},
	"a file that its format shows to be cut short is in no later point": func(_ *testing.T, b pointBox) {
		const cut = `{ printf 'PK\003\004'; head -c 100000 /dev/zero; }`
		b.script(saving + `step 1; mkdir a; save a/model 1; save a/rest 1; step 2`).expect(0)
		p := b.script(saving+`step 3; mkdir b; save b/model 3; `+cut+` >b/rest; train 4 failed
			step 5000; mkdir c; save c/model 5; save c/rest 5; train 5001`, hourly)
		p.awaitThat("a warning", func() bool { return strings.Contains(p.stderr(), "b/rest is cut short") })
		b.write("failed.go", "")
		b.awaitStep(p, 5000)
		p.killHost()
		b.expectSeen("echo */*", "a/model a/rest c/model c/rest\n")
	},
	"a log that is opened afresh at each start holds up no save": func(_ *testing.T, b pointBox) {
		b.script(saving + `exec >log.txt; echo first; step 1; save last.pt 1; step 2`).expect(0)
		p := b.script(saving+`exec >log.txt; echo second; step 3; save last.pt 3; train 4`, hourly)
		b.awaitStep(p, 3)
		p.killHost()
		b.expectSeen("head -qn1 log.txt last.pt", "second\n3\n")
	},
	"a video that is recorded across steps holds up no save": func(_ *testing.T, b pointBox) {
		b.script(saving + `step 1; save last.pt 1; step 2`).expect(0)
		p := b.script(saving+`step 3; exec 3>episode; printf 'GIF89a\0' >&3
			step 4; save last.pt 4; train 5`, hourly)
		b.awaitStep(p, 4)
		p.killHost()
		b.expectSeen("head -n1 last.pt", "4\n")
	},
	"the last save outlives its removal until there is another": func(_ *testing.T, b pointBox) {
		b.script(saving + `step 1; save a 1; step 2`).expect(0)
		b.script(saving+`step 3; rm a; step 4; exit 1`, hourly).expect(1)
		b.expectSeen("ls", "a\n")
	},
	"a file named like a marker is none unless it comes last": func(_ *testing.T, b pointBox) {
		b.script(saving + `save checkpoint 1; sleep 0.02; save replay 1`).expect(0)
		b.script(saving+`save checkpoint 2; kill -9 $$`, hourly).expect(137)
		b.expectSeen("head -qn1 checkpoint replay", "1\n1\n")
	},
	"a table is rolled back with its save, unless it only grows": func(_ *testing.T, b pointBox) {
		b.script(saving + `save model.pt 1; seq 2000 >buffer.jsonl`).expect(0)
		p := b.script(gate + `until [ -e $HOME/grown.go ]; do echo row >>metrics.csv; sleep 0.15; done
			echo last >>metrics.csv; exec >buffer.jsonl; seq 800; kill -9 $$`)
		p.awaitPoint(b.logdir, 100002+8893+20)
		b.write("grown.go", "")
		p.expect(137)
		b.expectSeen("tail -qn1 buffer.jsonl metrics.csv", "2000\nlast\n")
	},
}

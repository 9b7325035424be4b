package rounds

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/judge"
	"muster/internal/checkpoint/manifest"
)

// stage plays a transcript against the rules, for two trainers and an interval of 5 s.
// Each line is an input, and after "=>" all that the rules then do, which is otherwise nothing.
//
//	N writes NAME, N opens NAME   trainer N has written and closed a file, or has it open
//	N scanned R, N void R         it answers round R, or cannot capture its files
//	N stored R                    it has uploaded what the round asked of it
//	N shrinks NAME                it has written the file with a quarter of the usual bytes
//	N steps Q                     it has made a step: its first, or the one that question Q waits for
//	N ends EXIT                   its command has ended, and it has stored the rest unless it is lost
//	committed R                   the store has the point of round R
//	stopping                      the commands are about to be signalled
//	wait TIME
//
// A file in a point is shown with how often it had been written, as in a.pt#2.
type stage struct {
	rules   *Rules
	now     time.Time
	wake    time.Time
	version int
	writes  map[string]int
	pending [2]map[string]checkpoint.Change
	wanted  [2][]*checkpoint.Change
	said    []string
}

func newStage() *stage {
	roles := []manifest.Role{{Writer: "worker:0", Lead: true, Trains: true}, {Writer: "worker:1", Trains: true}}
	return &stage{
		rules: New(nil, roles, nil, 5*time.Second, nil), now: time.Unix(0, 0), writes: map[string]int{},
		pending: [2]map[string]checkpoint.Change{{}, {}},
	}
}

func (s *stage) play(words []string) {
	number, _ := strconv.Atoi(words[len(words)-1])
	switch words[0] {
	case "wait":
		d, _ := time.ParseDuration(words[1])
		s.wait(d)
	case "committed":
		s.step(Committed{Round: number})
	case "stopping":
		s.step(Stopping{})
	default:
		from, _ := strconv.Atoi(words[0])
		s.step(Message{From: from, Report: s.report(from, words[1], words[2], number)})
	}
}

func (s *stage) wait(d time.Duration) {
	end := s.now.Add(d)
	for !s.wake.IsZero() && !s.wake.After(end) {
		s.now = s.wake
		s.step(Tick{})
	}
	s.now = end
}

func (s *stage) report(from int, verb, object string, round int) checkpoint.Report {
	switch verb {
	case "scanned":
		return checkpoint.Report{Scanned: round}
	case "steps":
		steps := checkpoint.Steps{Recent: []checkpoint.Step{{Number: 1}}}
		return checkpoint.Report{Stepped: round, Steps: steps}
	case "void":
		return checkpoint.Report{Void: round}
	case "stored":
		return checkpoint.Report{Stored: round, Files: s.wanted[from]}
	case "ends":
		end := checkpoint.Ending{Exit: checkpoint.Exit(object)}
		if end.Exit != checkpoint.Lost {
			for _, c := range s.pending[from] {
				end.Changes = append(end.Changes, &c)
			}
		}
		return checkpoint.Report{End: &end}
	}
	s.version++
	s.writes[object]++
	c := checkpoint.Change{New: s.writes[object] == 1, Version: s.version, Writes: oneIf(verb != "opens")}
	c.Entry = manifest.Entry{Name: object, Size: 1 << 20, Time: s.now.UnixNano(), Open: verb == "opens"}
	if verb == "shrinks" {
		c.Size /= 4
	}
	stored := c
	stored.Data = fmt.Sprintf("%s#%d", object, s.writes[object])
	s.pending[from][object] = stored
	return checkpoint.Report{Changes: []checkpoint.Change{c}}
}

func (s *stage) step(in Input) {
	out := s.rules.Step(s.now, in)
	s.wake = out.Wake
	for _, d := range out.Orders {
		s.obey(d.To, d.Order)
	}
	for _, c := range out.Commits {
		if c.Files != nil {
			s.said = append(s.said, "point "+dataOf(c.Files.Map().Sorted()))
		}
		if len(c.RolledBack) > 0 {
			s.said = append(s.said, fmt.Sprintf("roll back %s (%s)", dataOf(c.RolledBack), c.Why))
		}
	}
}

func (s *stage) obey(to int, o checkpoint.Order) {
	if o.Release != nil {
		maps.DeleteFunc(s.pending[to], func(key string, c checkpoint.Change) bool {
			return c.Version <= o.Release.Done[key]
		})
		s.said = append(s.said, fmt.Sprintf("release %d", to))
		return
	}
	if o.AwaitStep != nil {
		s.said = append(s.said, fmt.Sprintf("question %d to %d", o.AwaitStep.Number, to))
		return
	}
	text := fmt.Sprintf("round %d asks %d", o.Round.Number, to)
	if len(o.Round.Wants) > 0 {
		s.wanted[to] = nil
	}
	for _, want := range o.Round.Wants {
		s.wanted[to] = append(s.wanted[to], new(s.pending[to][want.Name]))
		text += " for " + want.Name
	}
	s.said = append(s.said, text)
}

func dataOf(entries []manifest.Entry) string {
	var data []string
	for _, e := range entries {
		data = append(data, e.Data)
	}
	return strings.Join(data, " ")
}

// firstSave becomes a point, and teaches the rules that the two trainers save together.
const firstSave = `
	0 writes a.pt
	1 writes b.pt
	wait 4s
	wait 1s     => round 1 asks 0 for a.pt; round 1 asks 1 for b.pt
	0 scanned 1
	1 scanned 1
	0 stored 1
	1 stored 1  => point a.pt#1 b.pt#1
	committed 1 => release 0; release 1
	wait 1m`

// secondRound has begun, after a short quiet, for a save like the first.
const secondRound = firstSave + `
	0 writes a.pt
	1 writes b.pt
	wait 5s     => round 2 asks 0 for a.pt; round 2 asks 1 for b.pt`

func TestRounds(t *testing.T) {
	for name, transcript := range map[string]string{
		"a step of every trainer ends a save, and only the first also waits for a quiet": `
			0 steps 0
			0 writes a.pt
			wait 100ms  => question 1 to 0; question 1 to 1
			0 steps 1
			1 steps 1
			wait 4s
			wait 1s     => round 1 asks 0 for a.pt; round 1 asks 1
			0 scanned 1
			1 scanned 1
			0 stored 1  => point a.pt#1
			committed 1 => release 0
			1 writes b.pt
			wait 100ms  => question 2 to 0; question 2 to 1
			1 steps 2
			wait 1s
			0 steps 2   => round 2 asks 0; round 2 asks 1 for b.pt`,
		"a step vouches for no later change": firstSave + `
			0 steps 0
			0 writes a.pt
			wait 100ms  => question 1 to 0; question 1 to 1
			0 steps 1
			1 writes b.pt
			1 steps 1   => question 2 to 0; question 2 to 1`,
		"a file that stays too small holds up the saves after it for a minute": firstSave + `
			0 shrinks a.pt
			1 writes b.pt
			wait 25s
			1 writes b.pt
			wait 25s
			1 writes b.pt
			wait 9s
			wait 31s    => round 2 asks 0 for a.pt; round 2 asks 1 for b.pt`,
		"an evaluation's output after a first save does not make it one in the background": `
			0 steps 0
			0 writes a.pt
			wait 100ms  => question 1 to 0; question 1 to 1
			0 steps 1
			1 steps 1
			wait 3s
			0 shrinks dump
			wait 100ms  => question 2 to 0; question 2 to 1
			0 steps 2
			1 steps 2
			wait 2s     => round 1 asks 0 for a.pt for dump; round 1 asks 1`,
		"a slow first save is not taken for several, however brief its pauses are": `
			0 opens a.pt
			wait 4s
			0 writes a.pt
			wait 200ms
			0 opens b.pt
			wait 4s
			0 writes b.pt
			wait 4s
			wait 1s     => round 1 asks 0 for a.pt for b.pt; round 1 asks 1`,
		"one long pause does not put off the saves that then overwrite each other": `
			0 writes a.pt
			wait 5s     => round 1 asks 0 for a.pt; round 1 asks 1
			0 scanned 1
			1 scanned 1
			0 stored 1  => point a.pt#1
			committed 1 => release 0
			wait 10m
			0 writes a.pt
			wait 2s
			0 writes a.pt
			wait 2s
			0 writes a.pt
			wait 1s
			wait 1s     => round 2 asks 0 for a.pt; round 2 asks 1`,
		"no round begins while a file is open": firstSave + `
			0 writes a.pt
			1 opens b.pt
			wait 1m
			1 writes b.pt
			wait 5s     => round 2 asks 0 for a.pt; round 2 asks 1 for b.pt`,
		"a round waits for a trainer that usually saves too": firstSave + `
			0 writes a.pt
			wait 20s
			1 writes b.pt
			wait 5s     => round 2 asks 0 for a.pt; round 2 asks 1 for b.pt`,
		"a change before a trainer's answer ends the round": secondRound + `
			0 scanned 2
			1 opens b.pt => release 0; release 1
			1 scanned 2
			0 stored 2
			wait 10s`,
		"a change after its answer belongs to the next save": secondRound + `
			0 scanned 2
			0 opens a.pt
			1 scanned 2
			0 stored 2
			1 stored 2  => point a.pt#2 b.pt#2`,
		"a capture that fails is asked for again": secondRound + `
			0 scanned 2
			1 scanned 2
			1 void 2    => release 0; release 1
			wait 200ms  => round 3 asks 0 for a.pt; round 3 asks 1 for b.pt`,
		"a host that is lost before its upload takes the whole save with it": secondRound + `
			0 scanned 2
			1 scanned 2
			0 stored 2
			1 ends lost => release 0; release 1
			0 ends stopped => roll back a.pt#2 (worker:1 was lost)`,
		"a finished save outlives a kill that comes before its upload": secondRound + `
			0 scanned 2
			1 scanned 2
			0 ends killed  => release 0; release 1
			1 ends stopped => point a.pt#2 b.pt#2`,
		"a kill between two trainers' files rolls the save back": firstSave + `
			0 writes a.pt
			1 ends killed
			0 ends stopped => roll back a.pt#2 (worker:1 had not saved its part)`,
		"no round begins once the commands are told to stop, and an orderly end keeps everything": firstSave + `
			stopping
			0 writes a.pt
			1 writes b.pt
			wait 1m
			0 ends orderly
			1 ends orderly => point a.pt#2 b.pt#2`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage()
			for line := range strings.Lines(strings.TrimSpace(transcript)) {
				input, want, _ := strings.Cut(line, "=>")
				s.said = nil
				s.play(strings.Fields(input))
				if got := strings.Join(s.said, "; "); got != strings.TrimSpace(want) {
					t.Fatalf("%s\nbut the rules do: %s", strings.TrimSpace(line), got)
				}
			}
		})
	}
}

func TestATinyFileAfterTheUsersMarkerDoesNotPutTheSaveOffForEver(t *testing.T) {
	tr := newTrainer()
	tr.seen = newObserver(judge.Config{Interval: 5 * time.Second, Markers: []string{"DONE"}}, noPoint)
	tr.train(time.Second)
	step := tr.save("10/model", 1<<20, checkpoint.Whole)
	tr.save("10/DONE", 0, checkpoint.Opaque)
	tr.save("10/results.json", 100, checkpoint.Opaque)
	tr.train(10 * time.Second)
	tr.expectNewest(t, step, 1<<20+100)
}

func TestSmallOutputsBetweenSavesDoNotPassForTheUsualSave(t *testing.T) {
	s := newStage()
	for line := range strings.Lines(strings.TrimSpace(firstSave)) {
		input, _, _ := strings.Cut(line, "=>")
		s.play(strings.Fields(input))
	}
	for round := 2; round < 10; round++ {
		const dump = "0 shrinks dump#, wait 1m, 0 scanned #, 1 scanned #, 0 stored #, committed #"
		for input := range strings.SplitSeq(dump, ",") {
			s.play(strings.Fields(strings.ReplaceAll(input, "#", strconv.Itoa(round))))
		}
	}
	s.said = nil
	for _, input := range []string{"0 writes a.pt", "wait 10s", "1 ends lost", "0 ends stopped"} {
		s.play(strings.Fields(input))
	}
	if got := strings.Join(s.said, "; "); got != "roll back a.pt#2 (worker:1 was lost)" {
		t.Errorf("half a save comes to: %s", got)
	}
}

// saveAfterAStepOf has trainer 0 write a.pt a second after some trainer's first step.
func (s *stage) saveAfterAStepOf(trainer string) checkpoint.Change {
	s.play([]string{trainer, "steps", "0"})
	s.wait(time.Second)
	written := s.report(0, "writes", "a.pt", 0)
	written.Changes[0].Changed = s.now.UnixNano()
	s.step(Message{From: 0, Report: written})
	return written.Changes[0]
}

func TestALastSaveHasItsStepThoughItsWriterEndsBeforeTheRound(t *testing.T) {
	s := newStage()
	s.saveAfterAStepOf("1")
	ended := s.report(0, "ends", string(checkpoint.Orderly), 0)
	ended.End.Steps.Recent = []checkpoint.Step{{Number: 119, Time: 1}, {Number: 120, Time: 2}}
	s.step(Message{From: 0, Report: ended})
	if got := s.rules.groups[0].seen.finish(s.now, manifest.Step).Step; got != 120 {
		t.Errorf("a round would give the save step %d", got)
	}
}

func TestAReportThatComesAfterItsSaveShortensTheQuiet(t *testing.T) {
	s := newStage()
	saved := s.saveAfterAStepOf("0")
	s.wait(time.Second)
	s.step(Reported{Save: manifest.Reported{Name: "a.pt", Last: "a.pt", Time: saved.Time}})
	s.wait(5 * time.Second)
	if got := strings.Join(s.said, "; "); !strings.Contains(got, "round 1 asks 0 for a.pt") {
		t.Errorf("after a short quiet, the rules have only said: %s", got)
	}
}

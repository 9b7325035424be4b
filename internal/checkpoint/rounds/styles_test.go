package rounds

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"muster/internal/checkpoint"
)

// This file generates ways to save, and lays out what a trainer of each does to its disk.

// A style is one way to save.
type style struct {
	Ranks   int
	Sharded bool // Every rank writes parts, and not only the lead.
	Steps   bool

	Layout string // fixed, flat, directory, staged or swapped.
	Naming string // Of a save, where it has a name: step, loss, time, hash or twice.
	Sizes  []int64
	Format checkpoint.Format // Of a large part that is whole.
	Rename bool              // Each part is written under another name first.
	Marker string            // A known marker's name, if there is one.
	Prune  string            // never, before or after.

	Period     time.Duration // From the end of one save to the start of the next.
	Pause      time.Duration // The longest between two parts.
	StepTime   time.Duration
	Background bool
	Fails      bool // Some saves fail, and the trainer goes on.
	Evaluates  bool // Every fourth save comes after a pause of nine periods.

	Best, Config, Samples, Note bool
	Held                        string // The name of a file that stays open, if there is one.
	HeldFormat                  checkpoint.Format

	Recipe recipe // If it is set, it writes each save in place of the layout.
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newStyle(random *rand.Rand, steps bool) style {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := style{
		Ranks: pick(random, 1, 1, 2, 3), Sharded: oneIn(2), Steps: steps,
		Layout: pick(random, "fixed", "fixed", "flat", "directory", "directory", "staged", "swapped"),
		Naming: pick(random, "step", "loss", "time", "hash", "twice"),
		Sizes: pick(random, []int64{1 << 20}, []int64{1 << 20, 2 << 20}, []int64{1 << 20, 1 << 20},
			[]int64{1 << 20, 300}, []int64{200, 1 << 20, 2 << 20, 300}),
		Format: pick(random, checkpoint.Opaque, checkpoint.Whole),
		Rename: oneIn(3),
		Prune:  pick(random, "never", "before", "after"),
		Period: pick(random, time.Second, 3*time.Second, 20*time.Second, 2*time.Minute, time.Hour),

		Background: oneIn(6), Best: oneIn(4), Config: oneIn(3), Samples: oneIn(6), Note: oneIn(4),
		Held:       pick(random, "", "", "", "log.txt", "42/model_state.pt", "checkpoint.db"),
		HeldFormat: pick(random, checkpoint.Text, checkpoint.Database, checkpoint.Opaque),
	}
	s.Pause = min(pick(random, 0, 300*time.Millisecond, 10*time.Second), s.Period/4)
	s.StepTime = min(pick(random, 20*time.Millisecond, 300*time.Millisecond, 5*time.Second), s.Period/3)
	if oneIn(3) {
		s.Marker = pick(random, "latest", "trainer_state.json")
	}
	// Only a format, or the version before, shows that a file is cut short.
	s.Fails = oneIn(4) && !s.Rename && (s.Format == checkpoint.Whole || s.Layout == "fixed")
	if s.Layout == "swapped" {
		s.Sharded = false
	}
	return s
}

func (s style) writers() int {
	if s.Sharded {
		return s.Ranks
	}
	return 1
}

// title is the name of one save.
func (s style) title(save int) string {
	scrambled := uint32(save) * 2654435761
	switch s.Naming {
	case "loss":
		return fmt.Sprintf("val=%.4f", float64(scrambled%9973)/1000)
	case "time":
		return time.Unix(int64(save)*4321, 0).UTC().Format("Jan02_15-04-05")
	case "hash":
		return fmt.Sprintf("%08x", scrambled)
	}
	return fmt.Sprint("checkpoint-", 10*save)
}

// dir is where a save's files end up, and work is where they are written.
func (s style) dir(save int) (dir, work string) {
	switch s.Layout {
	case "directory":
		return s.title(save), s.title(save)
	case "staged":
		return s.title(save), s.title(save) + ".tmp"
	case "swapped":
		return "current", "next"
	}
	return "", ""
}

func (s style) part(save, rank, part int) string {
	name := fmt.Sprintf("part%d.%c", rank, 'a'+part)
	if s.Layout == "flat" || s.Naming == "twice" && (s.Layout == "directory" || s.Layout == "staged") {
		return s.title(save) + "_" + name
	}
	return name
}

// parts gives the final names of all a save's parts.
func (s style) parts(save int) (names []string) {
	if s.Recipe != nil {
		return s.Recipe.parts(s, save)
	}
	dir, _ := s.dir(save)
	for rank := range s.writers() {
		for part := range s.Sizes {
			names = append(names, path.Join(dir, s.part(save, rank, part)))
		}
	}
	return names
}

// content is what a simulated file holds.
type content struct {
	save  int // 0 for a file that is no part of a save.
	whole bool
}

// load gives the save that a trainer would resume from, or 0 for none. It takes the newest that it sees on trust.
func (s style) load(disk map[string]content) (save int, err error) {
	for name, c := range disk {
		top, _, _ := strings.Cut(name, "/")
		if path.Ext(top) == ".tmp" || top == "next" {
			continue
		}
		if name == "best" && !c.whole {
			return 0, fmt.Errorf("best is %+v", c)
		}
		// A tiny new file outlives a kill, and a trainer does not take one for a save.
		if name != "best" && (top != name || !strings.HasSuffix(name, ".a") || s.Sizes[0] > tiny) {
			save = max(save, c.save)
		}
	}
	for _, name := range s.parts(save) {
		if save > 0 && disk[name] != (content{save, true}) {
			return save, fmt.Errorf("%s of save %d is %+v", name, save, disk[name])
		}
	}
	return save, nil
}

// An op is one thing that a simulated trainer does to its disk.
type op struct {
	at       time.Duration
	verb     string // open, close, mkdir, remove, rename or barrier.
	name, to string
	file     simFile
}

// script lays out one rank's ops.
type script struct {
	style
	random *rand.Rand
	rank   int
	now    time.Duration
	ops    []op
}

func (s *script) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d) + 1))
}

func (s *script) do(o op) {
	s.now += time.Millisecond
	o.at = s.now
	s.ops = append(s.ops, o)
}

// write takes a while over a large file. One that fails is closed with a third of its bytes.
func (s *script) write(name string, save int, size int64, fails bool) {
	whole := simFile{content: content{save, true}, size: size}
	half := simFile{content: content{save: save}, size: size / 3}
	if size > tiny && s.Format == checkpoint.Whole {
		whole.format = checkpoint.Whole
		half.format = checkpoint.Cut
	}
	if size <= tiny {
		half.size = 0
	}
	work := name
	if s.Rename {
		work = path.Join(path.Dir(name), fmt.Sprint("tmp", s.rank))
		half.save = 0 // No trainer looks at it.
	}
	s.do(op{verb: "open", name: work, file: half})
	if size > tiny {
		s.now += s.upTo(min(400*time.Millisecond, s.Period/5))
	}
	if fails {
		whole = half
	}
	s.do(op{verb: "close", name: work, file: whole})
	if s.Rename {
		s.do(op{verb: "rename", name: work, to: name})
	}
}

const tiny = 1000

func (s *script) prune(save int) {
	dir, _ := s.dir(save)
	switch {
	case s.Layout == "flat" && s.rank < s.writers():
		for part := range s.Sizes {
			s.do(op{verb: "remove", name: s.part(save, s.rank, part)})
		}
	case s.rank == 0 && (s.Layout == "directory" || s.Layout == "staged"):
		s.do(op{verb: "remove", name: dir})
	}
}

// writeParts is a rank's share of a save, up to the barrier.
func (s *script) writeParts(save int, fails bool) {
	if s.Recipe != nil {
		s.Recipe(s, save)
		return
	}
	if s.Prune == "before" {
		s.prune(save - 2)
	}
	_, work := s.dir(save)
	if work != "" && s.rank < s.writers() {
		s.do(op{verb: "mkdir", name: work, file: simFile{content: content{save: save}}})
	}
	for part, size := range s.Sizes[:len(s.Sizes)*oneIf(s.rank < s.writers())] {
		if part > 0 || s.rank > 0 {
			s.now += s.Pause/2 + s.upTo(s.Pause/2)
		}
		failsHere := fails && s.rank == 0 && part == slices.Index(s.Sizes, slices.Max(s.Sizes))
		s.write(path.Join(work, s.part(save, s.rank, part)), save, size, failsHere)
		if failsHere {
			return
		}
	}
}

// conclude follows the barrier.
func (s *script) conclude(save int) {
	dir, work := s.dir(save)
	if s.rank == 0 && s.Marker == "trainer_state.json" {
		s.write(path.Join(work, s.Marker), 0, 300, false)
	}
	if s.rank == 0 && s.Layout == "swapped" {
		s.do(op{verb: "rename", name: dir, to: "previous"})
	}
	if s.rank == 0 && dir != work {
		s.do(op{verb: "rename", name: work, to: dir})
		s.do(op{verb: "remove", name: "previous"})
	}
	if s.rank == 0 && s.Marker == "latest" {
		s.write(s.Marker, 0, 20, false)
	}
	if s.Prune == "after" {
		s.prune(save - 2)
	}
	if s.rank == 0 && s.Best && s.random.IntN(2) == 0 {
		s.write("best", save, 1<<20, false)
	}
}

// writeBeside lays out what the lead writes between and during saves.
func (s *script) writeBeside(start, end time.Duration) {
	every := func(period time.Duration, do func(turn int)) {
		for turn := 1; start+time.Duration(turn)*period < end; turn++ {
			s.now = start + time.Duration(turn)*period + s.upTo(period/10)
			do(turn)
		}
	}
	s.Rename = false
	s.now = start - time.Second
	if s.Config {
		s.write("config", 0, 500, false)
	}
	if s.Held != "" {
		held := simFile{content: content{whole: true}, format: s.HeldFormat, size: 10}
		if dir := path.Dir(s.Held); dir != "." {
			s.do(op{verb: "mkdir", name: dir})
		}
		s.do(op{verb: "open", name: s.Held, file: held})
		every(s.Period/3, func(int) {
			held.size += 10
			s.do(op{verb: "open", name: s.Held, file: held})
		})
	}
	if s.Note {
		every(s.Period/7, func(int) { s.write("progress", 0, 20, false) })
	}
	if s.Samples {
		every(s.Period*2/3, func(turn int) { s.write(fmt.Sprint("sample.", start, turn), 0, 900, false) })
	}
}

func oneIf(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

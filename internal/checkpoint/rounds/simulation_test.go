package rounds

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

var (
	schedules = flag.Int("schedules", 1000, "how many styles and schedules the simulation generates")
	onlySeed  = flag.Uint64("seed", 0, "try only this schedule, and print its course")
)

const (
	simInterval = 2 * time.Second
	simSaves    = 8
	// A seed that has manyParts added to it gives the same style, with three large files for each writer.
	manyParts = 1_000_000
)

// world is one schedule: trainers, members, a network and a store around the real rules.
type world struct {
	style    style
	random   *rand.Rand
	sabotage func(*Rules, *checkpoint.Report)
	trace    func(string, ...any)
	fault    error
	fooled   bool // The newest point is torn in a way that cannot be known.

	now    time.Duration
	agenda []timed
	upload time.Duration // The longest that one takes.
	stalls bool          // Processes and the store pause now and then.

	store            map[string]content
	point            manifest.Files
	past             []manifest.Save
	moved            int
	serial, attempts int
	loaded           int // The save that the newest point has.
	seen             int // The whole saves that have become points.

	rules      *Rules // nil once the server has died.
	wake       time.Duration
	storeFree  time.Duration
	hosts      []*host
	began      time.Duration // When the attempt's training began.
	disturbed  time.Duration // When the first death came.
	saves      []plannedSave
	saveOf     map[string]int // By the name of its directory.
	rolledBack map[string]bool
}

type plannedSave struct {
	number     int
	start, end time.Duration
	fails      bool
}

type timed struct {
	at time.Duration
	do func()
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}

func (w *world) at(at time.Duration, do func()) {
	behindEquals := func(t timed, at time.Duration) int { return cmp.Or(cmp.Compare(t.at, at), -1) }
	i, _ := slices.BinarySearchFunc(w.agenda, at, behindEquals)
	w.agenda = slices.Insert(w.agenda, i, timed{at, do})
}

func (w *world) failf(format string, args ...any) {
	w.fault = cmp.Or(w.fault, fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...)))
}

// stall is a pause that comes once in so many times.
func (w *world) stall(longest time.Duration, oneIn int) time.Duration {
	if !w.stalls || w.random.IntN(oneIn) > 0 {
		return 0
	}
	return w.upTo(longest)
}

// delay is the network's.
func (w *world) delay(free *time.Duration) time.Duration {
	*free = max(*free, w.now+w.upTo(5*time.Millisecond)+w.stall(300*time.Millisecond, 200))
	return *free
}

// nextStep gives the time of the first step after a time. The ranks step together, and not during a save.
func (w *world) nextStep(after time.Duration) time.Duration {
	from := w.began
	for _, s := range w.saves[:len(w.saves)*oneIf(!w.style.Background)] {
		next := from + (max(after-from, 0)/w.style.StepTime+1)*w.style.StepTime
		if next < s.start {
			break
		}
		from = s.end
	}
	return from + (max(after-from, 0)/w.style.StepTime+1)*w.style.StepTime
}

// countSteps gives the number of the step that is made at a time.
func (w *world) countSteps(at time.Duration) (count int64) {
	from := w.began
	for _, s := range w.saves[:len(w.saves)*oneIf(!w.style.Background)] {
		if s.end < at {
			count += int64((s.start - 1 - from) / w.style.StepTime)
			from = s.end
		}
	}
	return count + int64((at-from)/w.style.StepTime)
}

// lastStep gives the time of the last step up to a time. No step follows a death.
func (w *world) lastStep(by time.Duration) (at time.Duration, made bool) {
	if w.disturbed > 0 {
		by = min(by, w.disturbed)
	}
	for _, s := range w.saves[:len(w.saves)*oneIf(!w.style.Background)] {
		if s.start <= by && by < s.end+w.style.StepTime {
			by = s.start - 1
		}
	}
	at = w.nextStep(by - w.style.StepTime)
	return at, w.style.Steps && at <= by
}

func (w *world) step(in Input) {
	if w.rules == nil {
		return
	}
	if message, ok := in.(Message); ok {
		message.Report.Changes = slices.Clone(message.Report.Changes)
		w.sabotage(w.rules, &message.Report)
		if *onlySeed != 0 {
			w.traceReport(message)
		}
		in = message
	}
	out := w.rules.Step(time.Time{}.Add(time.Hour+w.now), in)
	for _, d := range out.Orders {
		h := w.hosts[d.To]
		w.at(w.delay(&h.down), func() { h.obey(d.Order) })
	}
	for _, c := range out.Commits {
		// A store error is retried, so to the rules it is only a longer wait.
		w.storeFree = max(w.storeFree, w.now) + w.upTo(50*time.Millisecond) + w.stall(3*time.Second, 10)
		w.at(w.storeFree, func() {
			if w.rules != nil {
				w.apply(c)
				w.step(Committed{c.Round})
			}
		})
	}
	if wake := out.Wake.Sub(time.Time{}.Add(time.Hour)); !out.Wake.IsZero() && wake != w.wake {
		w.wake = wake
		w.at(max(wake, w.now), func() {
			w.wake *= time.Duration(oneIf(w.wake != wake))
			w.step(Tick{})
		})
	}
}

func (w *world) traceReport(m Message) {
	for _, c := range m.Report.Changes {
		w.trace("%v %d: %s %s size=%d open=%v new=%v removed=%v", w.now, m.From, c.Name, c.Kind, c.Size, c.Open, c.New,
			c.Removed)
	}
	if m.Report.Stepped > 0 {
		w.trace("%v %d: stepped", w.now, m.From)
	}
	if m.Report.End != nil {
		w.trace("%v %d: ends %s", w.now, m.From, m.Report.End.Exit)
	}
}

// apply does the store's work, and checks that the newest point is whole.
func (w *world) apply(c Commit) {
	defer func() { w.past = stored(c.Past) }()
	w.moved = max(w.moved, c.Moved)
	if c.Files != nil {
		w.point = c.Files.Map()
	}
	for _, e := range c.RolledBack {
		w.rolledBack[e.Data] = true
	}
	maps.DeleteFunc(w.store, func(data string, _ content) bool {
		return slices.Contains(c.Superseded, data) || slices.ContainsFunc(c.Garbage, func(round int) bool {
			return manifest.Within(data, fmt.Sprintf("data/%d.%d", w.attempts, round))
		})
	})
	before := w.loaded
	save, err := w.style.load(w.restored())
	w.loaded = save
	if !c.SideOnly || c.Round == 0 {
		w.trace("%v commit of save %d by %s (%v) %s", w.now, save, c.Save.Evidence, err, c.Why)
		for _, p := range c.Past {
			w.trace("  past %v %v %v %v", p.Parts, p.Lead, p.Pauses, p.Background)
		}
	}
	switch {
	case err == nil:
		w.seen += oneIf(save > 0 && (save > before || w.fooled))
		w.fooled = false
	case w.fooled && save == before, w.cannotBeKnown(c):
		w.fooled = true
	default:
		w.failf("the point is not whole: %v", err)
	}
}

// cannotBeKnown reports whether a torn point is one of those that docs/checkpoints.md lists.
func (w *world) cannotBeKnown(c Commit) bool {
	s := w.style
	keptAsLeft := c.Round == 0 && w.disturbed == 0
	onlyQuietTells := !s.Steps || s.Background
	seenInBackground := slices.ContainsFunc(w.past, func(p manifest.Save) bool { return p.Background })
	backgroundUnseen := s.Steps && s.Background && !seenInBackground && (s.Recipe == nil || w.seen < 2)
	failedUnseen := s.Fails && s.Format != checkpoint.Whole && c.Save.Unproven
	return keptAsLeft || failedUnseen || backgroundUnseen || onlyQuietTells && w.seen == 0
}

// stored gives what the state keeps of some saves.
func stored(past []manifest.Save) []manifest.Save {
	past = slices.Clone(past)
	for i := range past {
		past[i].Ended = time.Time{}
	}
	return past
}

func (w *world) restored() map[string]content {
	disk := map[string]content{}
	for name, e := range w.point {
		c, stored := w.store[e.Data]
		disk[name] = c
		if !stored && e.Kind == manifest.Regular {
			w.failf("the data of %s is not in the store", name)
		}
	}
	for name, e := range w.point { // An empty directory misleads a trainer too.
		if e.Kind == manifest.Directory && name != "current" {
			disk[name] = content{save: w.saveOf[name]}
		}
	}
	return disk
}

// plan lays out some saves, and gives the time of the last one's end.
func (w *world) plan(first int) (end time.Duration) {
	w.began = w.now + 2*time.Second
	var scripts []*script
	for rank := range w.hosts {
		scripts = append(scripts, &script{style: w.style, random: w.random, rank: rank})
	}
	together := func(start time.Duration, do func(*script)) (end time.Duration) {
		for _, s := range scripts {
			s.now = start
			do(s)
			end = max(end, s.now)
		}
		for _, s := range scripts {
			s.now = end
			s.do(op{verb: "barrier"})
		}
		return end + time.Millisecond
	}
	end = w.began
	for number := first; number < first+simSaves; number++ {
		save := plannedSave{number: number, start: end + w.style.Period + w.upTo(w.style.Period/10)}
		save.fails = w.style.Fails && number > first+1 && w.random.IntN(4) == 0
		if w.style.Evaluates && number%4 == 0 {
			save.start += 8 * w.style.Period
		}
		end = together(save.start, func(s *script) { s.writeParts(number, save.fails) })
		if !save.fails {
			end = together(end, func(s *script) { s.conclude(number) })
		}
		dir, _ := w.style.dir(number)
		w.saveOf[dir] = number
		save.end = end
		w.saves = append(w.saves, save)
	}
	scripts[0].writeBeside(w.began, end)
	for rank, s := range scripts {
		for _, o := range s.ops {
			w.at(o.at, func() { w.hosts[rank].perform(o) })
		}
		w.hosts[rank].reportStep(w.began, 0)
	}
	return end
}

// disturb ends the attempt in one of the ways that attempts end.
func (w *world) disturb() {
	victim := pick(w.random, w.hosts...)
	noticed := w.upTo(20 * time.Millisecond)
	how := pick(w.random, "host", "kill", "exception", "preemption", "server")
	switch how {
	case "host":
		victim.dead = true
		victim.ended = true
		noticed = w.upTo(10 * time.Second)
		w.at(max(victim.up, w.now+noticed), func() {
			w.step(Message{victim.rank, checkpoint.Report{End: &checkpoint.Ending{Exit: checkpoint.Lost}}})
		})
	case "kill":
		victim.end(checkpoint.Killed)
	case "exception":
		victim.end(checkpoint.Failed)
	case "server":
		w.rules = nil
		noticed = w.upTo(10 * time.Second)
	}
	w.disturbed = w.now
	w.trace("%v %s, of %d", w.now, how, victim.rank)
	exit := pick(w.random, checkpoint.Stopped, checkpoint.Yielded) // A script may turn SIGTERM into exit 143.
	w.at(w.now+noticed, func() {
		w.step(Stopping{})
		for _, h := range w.hosts {
			w.at(w.delay(&h.down), func() { h.end(exit) })
		}
	})
}

// attempt runs from the newest point until something dies, or training is done.
func (w *world) attempt() {
	w.attempts++
	if w.seen == 1 { // Only the start of a second save shows where the first one ended.
		w.seen = 0
	}
	disk := w.restored()
	from, _ := w.style.load(disk)
	w.hosts = nil
	w.disturbed = 0
	w.moved = 0
	w.saves = nil
	w.rolledBack = map[string]bool{}
	var roles []manifest.Role
	for rank := range w.style.Ranks {
		h := &host{
			world: w, rank: rank, skew: w.upTo(time.Hour),
			disk: map[string]simFile{}, pending: map[string]checkpoint.Change{},
		}
		for name, c := range disk {
			h.disk[name] = simFile{content: c, size: w.point[name].Size, dir: w.point[name].Kind == manifest.Directory}
		}
		w.hosts = append(w.hosts, h)
		roles = append(roles, manifest.Role{Writer: fmt.Sprint("worker:", rank), Lead: rank == 0, Trains: true})
	}
	w.rules = New(w.point.Snapshot(), roles, w.past, simInterval, nil)
	end := w.plan(from + 1)
	moment := w.now + 1 + w.upTo(end+time.Second-w.now)
	save := pick(w.random, w.saves...)
	if w.random.IntN(3) > 0 { // Between saves, little can go wrong.
		moment = save.start + w.upTo(save.end-save.start+min(w.style.Period, 2*time.Second))
	}
	w.at(min(moment, end+time.Second), w.disturb)
	for len(w.agenda) > 0 && w.fault == nil {
		next := w.agenda[0]
		w.agenda = w.agenda[1:]
		w.now = next.at
		next.do()
		if w.rules != nil && w.rules.rounds > 2000 {
			w.failf("the rounds never end")
		}
	}
	switch {
	case w.fault != nil:
	case w.rules == nil:
		w.judgeOffline(roles)
	case !w.rules.Settled():
		w.failf("the attempt was never settled")
	}
	w.checkRecent(from)
	w.checkNothingIsDestroyed()
}

func (w *world) judgeOffline(roles []manifest.Role) {
	named := w.point.Data()
	isNamed := func(data string) bool { return named[data] }
	var endings []checkpoint.Ending
	for _, h := range w.hosts {
		end := *h.last
		end.Changes = Uncommitted(end.Changes, isNamed, w.moved)
		endings = append(endings, end)
	}
	w.apply(New(w.point.Snapshot(), roles, w.past, simInterval, nil).Settle(endings))
}

// checkRecent holds the point to the promise. With steps it is the newest save that a step followed and
// whose upload had time. Without, it is no more than one save behind that, once three have been seen.
// That takes saves at like intervals: those after a long pause may be the parts of one.
func (w *world) checkRecent(from int) {
	// One upload may be under way when a save ends, and the store may stall for both.
	slack := 2*w.upload + 500*time.Millisecond + 7*time.Second*time.Duration(oneIf(w.stalls))
	exact := w.style.Steps && !w.style.Background
	firstQuiet := w.saves[0].end + 2*simInterval
	due := []int{from}
	for _, s := range w.saves {
		ready := max(s.end, firstQuiet)
		if exact {
			ready = max(w.nextStep(s.end), firstQuiet)
		}
		if !s.fails && ready+slack < w.disturbed {
			due = append(due, s.number)
		}
	}
	want := due[len(due)-1]
	if !exact {
		want = from
	}
	hasSeenThree := len(due) > 3 && w.saves[due[3]-w.saves[0].number].end+simInterval+slack < w.disturbed
	if !exact && hasSeenThree && !w.style.Evaluates {
		want = due[len(due)-2]
	}
	if got, _ := w.style.load(w.restored()); got < want {
		w.failf("the point is of save %d and not %d, though nothing died until %v", got, want, w.disturbed)
	}
}

func (w *world) checkNothingIsDestroyed() {
	got, _ := w.style.load(w.restored())
	kept := map[content]bool{}
	named := w.point.Data()
	for data, c := range w.store {
		kept[c] = kept[c] || named[data] || w.rolledBack[data]
	}
	for _, h := range w.hosts {
		for name, f := range h.disk {
			if _, changed := h.pending[name]; !h.dead && !f.dir && changed && f.save >= got && !kept[f.content] {
				w.failf("%s of worker:%d is neither in the point nor in unfinished/", name, h.rank)
			}
		}
	}
}

func simulate(seed uint64, steps bool, sabotage func(*Rules, *checkpoint.Report), trace func(string, ...any)) error {
	plain := seed % manyParts
	random := rand.New(rand.NewPCG(plain, 0))
	style := newStyle(random, steps)
	style.Evaluates = plain%7 == 0
	if seed > manyParts {
		style.Sizes = [][]int64{{1 << 20, 1 << 20, 1 << 20}, {1 << 20, 1 << 20, 2 << 20, 300}}[seed%2]
	}
	return simulateStyle(style, random, sabotage, trace)
}

func simulateStyle(
	style style, random *rand.Rand, sabotage func(*Rules, *checkpoint.Report), trace func(string, ...any),
) error {
	w := &world{
		style: style, random: random, sabotage: sabotage, trace: trace, store: map[string]content{},
		saveOf: map[string]int{},
		upload: pick(random, 100*time.Millisecond, 100*time.Millisecond, 3*time.Second, 20*time.Second),
		stalls: random.IntN(3) == 0,
	}
	for w.attempts < 2 && w.fault == nil && !w.fooled {
		w.attempt()
	}
	if w.fault != nil {
		return fmt.Errorf("%w\n%+v", w.fault, w.style)
	}
	return nil
}

func silent(string, ...any) {}

func TestEveryPointIsWholeAndRecent(t *testing.T) {
	for name, steps := range map[string]bool{"with steps": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seeds []uint64
			for seed := range uint64(*schedules) {
				seeds = append(seeds, seed+1)
			}
			for seed := range uint64(*schedules / 4) {
				seeds = append(seeds, manyParts+seed+1)
			}
			trace := silent
			if *onlySeed != 0 {
				seeds = []uint64{*onlySeed}
				trace = t.Logf
			}
			for _, seed := range seeds {
				if err := simulate(seed, steps, func(*Rules, *checkpoint.Report) {}, trace); err != nil {
					t.Errorf("-seed %d: %v", seed, err)
				}
			}
		})
	}
}

// Each of these is a rare schedule that has once broken the promise.
func TestRareSchedules(t *testing.T) {
	for kind, seeds := range map[string][]uint64{
		"the next save begins with a tiny file":         {1179, 2685, 2890, 8375},
		"a sample stands in for a save's last file":     {4619, 8381},
		"a first save was taken for several":            {1468, 4477, 4862, 5616, 5653, 7272, 7827, 8300},
		"several saves were taken for one":              {590, 3216, 3373, 4924, 5223, 6675, 8472, 8989, 9055, 9899},
		"a second save dwarfs the first one's start":    {1_000_099, 1_001_185, 1_002_299},
		"a failed save lies among whole ones":           {3280, 4348, 5056, 7612},
		"a log was first stored when it was just begun": {4088, 5482, 8708, 9227},
	} {
		for _, seed := range seeds {
			for _, steps := range []bool{true, false} {
				if err := simulate(seed, steps, func(*Rules, *checkpoint.Report) {}, silent); err != nil {
					t.Errorf("%s, -seed %d: %v", kind, seed, err)
				}
			}
		}
	}
}

func TestTheSimulationNoticesBrokenRules(t *testing.T) {
	eachChange := func(spoil func(*checkpoint.Change)) func(*Rules, *checkpoint.Report) {
		return func(_ *Rules, r *checkpoint.Report) {
			for i := range r.Changes {
				spoil(&r.Changes[i])
			}
		}
	}
	for name, c := range map[string]struct {
		want     string
		sabotage func(*Rules, *checkpoint.Report)
	}{
		// Its size and its format give nearly every open file away too, unless its writer has reserved the room.
		"open files are ignored": {"not whole", eachChange(func(c *checkpoint.Change) {
			if c.Open && c.Size > tiny {
				*c = checkpoint.Change{Entry: c.Entry, New: c.New, Changed: c.Changed, Version: c.Version}
				c.Open = false
				c.Size *= 3
			}
		})},
		"formats are ignored": {"not whole", eachChange(func(c *checkpoint.Change) { c.Format = "" })},
		"steps are ignored":   {"nothing died until", func(_ *Rules, r *checkpoint.Report) { r.Stepped = 0 }},
		"no round begins": {"nothing died until", func(r *Rules, _ *checkpoint.Report) {
			r.groups[0].notBefore = time.Time{}.Add(100 * time.Hour)
		}},
	} {
		noticed := false
		for seed := uint64(1); seed < 1000 && !noticed; seed++ {
			err := simulate(seed, seed%2 == 0, c.sabotage, silent)
			noticed = err != nil && strings.Contains(err.Error(), c.want)
		}
		if !noticed {
			t.Errorf("no schedule fails when %s", name)
		}
	}
}

package keeper

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"muster/internal/blob"
	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/rounds"
	"muster/internal/checkpoint/watch"
	"muster/internal/host/proctree"
)

// sharedGang makes a gang on a shared directory look like one writer to the rules. The server watches
// the directory, and asks the members only whether their commands still run, and what those have open.
type sharedGang struct {
	attempt *attempt
	scope   *scope
	volume  *sharedVolume

	orders  *checkpoint.Inbox
	tracker *watch.Tracker // nil until the attempt is prepared, and if no points are kept.
	asking  sync.Mutex     // There is one poll at a time.

	onNetwork bool
	steps     gangSteps
	signalled int64 // When the first trainer was signalled, by the server's clock.

	polls     int
	poll      *poll
	exit      checkpoint.Exit // The worst of the trainers' so far.
	cut       map[string]bool // What they had open when they were signalled.
	ended     bool
	squeezing bool // The older points are about to be removed, for lack of room.
}

// A poll is one question to all the trainers that still run.
type poll struct {
	waiting map[*seat]bool
	open    map[string]bool
	done    chan struct{}
}

func (*sharedGang) add(*seat)                            {}
func (*sharedGang) open(*seat, *checkpoint.Opening) bool { return true }

func (g *sharedGang) greet(s *seat, sighting checkpoint.Sighting) {
	if sighting.HasOutput {
		g.attempt.refuse(s, outputMismatch(true))
	} else {
		g.attempt.request()
	}
}

func (g *sharedGang) published() {
	if !g.ended { // Otherwise there may be no next save.
		g.scope.queue(g.volume.leaveRoom)
	}
}

func (g *sharedGang) deliver(d rounds.Delivery) {
	if d.Order.AwaitStep != nil {
		g.awaitStep(d.Order)
	} else {
		g.orders.Put(d.Order)
	}
}

func (g *sharedGang) rollsBack() bool { return g.exit != checkpoint.Orderly }

func (g *sharedGang) fellSilent(stopTime time.Duration) {
	g.volume.quietAt = time.Now().Add(stopTime)
	g.scope.queue(func(context.Context) error {
		g.volume.woken.expect()
		return nil
	})
}

func (g *sharedGang) delay() time.Duration { return time.Until(g.volume.quietAt) }

func (g *sharedGang) prepare(ctx context.Context, open manifest.OpenAttempt) ([]manifest.Role, error) {
	if g.scope.config.Keep == 0 {
		return nil, nil
	}
	if blob.OnOwnDisk(g.scope.config.Run) {
		open.Boot = proctree.Boot()
	}
	if err := g.volume.points.begin(ctx, open); err != nil {
		return nil, err
	}
	if err := g.volume.leaveRoom(ctx); err != nil {
		return nil, err
	}
	if err := g.volume.dir.Prepare(ctx); err != nil {
		return nil, err
	}
	config := g.volume.dir.TrackerConfig(open.Number, g.askForRoom, g.scope.flush)
	config.Send = func(r checkpoint.Report) { g.attempt.lockAndStep(rounds.Message{Report: r}) }
	config.Alive = func(ctx context.Context) bool {
		_, alive := g.ask(ctx)
		return alive
	}
	config.Tree.Writers = func() map[string]bool {
		open, _ := g.ask(g.scope.closed)
		return open
	}
	config.Steps = g.leadSteps
	config.Other = func(ctx context.Context, o checkpoint.Order) {
		g.tracker.ScanAndSend(ctx, checkpoint.Report{Stepped: o.AwaitStep.Number, Steps: g.leadSteps()})
	}
	tracker := watch.NewTracker(config)
	orders := checkpoint.NewInbox("", 0)
	if err := tracker.Start(orders, len(open.Roles) == 1); err != nil {
		return nil, err
	}
	context.AfterFunc(g.scope.closed, tracker.Abandon)

	g.scope.mu.Lock()
	defer g.scope.mu.Unlock()
	g.orders = orders
	g.tracker = tracker
	g.onNetwork = config.Tree.OnNetwork()
	return []manifest.Role{manifest.SharedRole(open.Roles)}, nil
}

func (g *sharedGang) prepared() { g.finishIfEnded() }

// askForRoom has the older points removed, unless that is under way.
func (g *sharedGang) askForRoom() {
	g.scope.mu.Lock()
	defer g.scope.mu.Unlock()
	if g.squeezing {
		return
	}
	g.squeezing = true
	g.scope.queue(func(ctx context.Context) error {
		err := g.volume.points.makeRoom(ctx)
		g.scope.mu.Lock()
		defer g.scope.mu.Unlock()
		g.squeezing = err != nil
		return err
	})
}

// ask gives the files that the trainers have open, and reports whether all that have not finished still run.
func (g *sharedGang) ask(ctx context.Context) (open map[string]bool, alive bool) {
	g.asking.Lock()
	defer g.asking.Unlock()
	p := g.beginPoll()
	select {
	case <-p.done:
	case <-ctx.Done():
	}
	g.scope.mu.Lock()
	defer g.scope.mu.Unlock()
	g.poll = nil
	return p.open, ctx.Err() == nil && g.exit == checkpoint.Orderly
}

func (g *sharedGang) beginPoll() *poll {
	g.scope.mu.Lock()
	defer g.scope.mu.Unlock()
	p := &poll{waiting: map[*seat]bool{}, open: map[string]bool{}, done: make(chan struct{})}
	g.polls++
	g.poll = p
	for _, s := range g.attempt.seats {
		if s.role.Trains && s.running() && g.attempt.opening != nil {
			p.waiting[s] = true
			g.attempt.tell(s, checkpoint.Order{Round: &checkpoint.Round{Number: g.polls}})
		}
	}
	g.answered(nil) // There may be nobody to wait for.
	return p
}

// answered ends the poll when all have answered, or a trainer has died.
func (g *sharedGang) answered(s *seat) {
	p := g.poll
	if p == nil {
		return
	}
	delete(p.waiting, s)
	if len(p.waiting) == 0 || g.exit != checkpoint.Orderly {
		g.poll = nil
		close(p.done)
	}
}

func (g *sharedGang) hear(s *seat, r checkpoint.Report) {
	if s.role.Trains {
		g.noteSteps(s, r)
	}
	switch {
	case r.End != nil:
		if s.role.Trains {
			g.exit = checkpoint.Worse(g.exit, s.exit)
			g.noteSignal(*r.End, r.Clock)
			maps.Copy(g.cut, checkpoint.SetOf(r.End.Open))
		}
		g.answered(s)
		g.finishIfEnded()
	case g.poll != nil && r.Scanned == g.polls:
		maps.Copy(g.poll.open, checkpoint.SetOf(r.Open))
		g.answered(s)
	}
}

// finishIfEnded has the directory judged once no command can write to it.
func (g *sharedGang) finishIfEnded() {
	mayWrite := func(s *seat) bool { return s.running() && s.kind != "tensorboard" }
	if g.ended || g.attempt.rules == nil || slices.ContainsFunc(g.attempt.seats, mayWrite) {
		return
	}
	g.ended = true
	if g.exit == checkpoint.Lost {
		g.exit = checkpoint.Killed // Its files are here, and its death has closed them.
	}
	end := &sharedEnd{gang: g, exit: g.exit, cut: slices.Collect(maps.Keys(g.cut)), unsure: g.delay() > 0}
	end.steps = g.lastSteps()
	end.signalled = g.signalled
	if !end.unsure {
		g.scope.afterFailure = end.recordExit
	}
	g.scope.queue(end.judge)
}

// sharedEnd is the task that judges what a gang has left in a shared directory.
type sharedEnd struct {
	gang      *sharedGang
	exit      checkpoint.Exit
	cut       []string
	steps     checkpoint.Steps
	signalled int64
	unsure    bool // A lost member may still be writing, so the next attempt judges the directory.
	tried     bool
}

func (e *sharedEnd) judge(ctx context.Context) error {
	g := e.gang
	err := e.scan()
	if g.tracker.Empty() { // There is nothing to restore, and so nothing to wait for.
		g.scope.mu.Lock()
		g.volume.quietAt = time.Time{}
		g.scope.mu.Unlock()
	}
	if e.unsure {
		return nil
	}
	var end checkpoint.Ending
	if err == nil {
		end, err = g.volume.dir.CaptureRest(ctx, g.attempt.number, g.tracker, e.exit)
	}
	if err != nil {
		return err
	}
	end.Steps = e.steps
	end.Signalled = e.signalled
	g.attempt.lockAndStep(rounds.Message{Report: checkpoint.Report{End: &end}})
	return nil
}

func (e *sharedEnd) scan() error {
	if e.tried {
		return e.gang.tracker.ScanEnd(e.exit)
	}
	e.tried = true
	return e.gang.tracker.Stop(e.exit, e.cut)
}

// recordExit tells the next server how the commands ended, in case it has to judge their files.
// That matters most when this server is closing, so it gets a moment even then.
func (e *sharedEnd) recordExit(ctx context.Context) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	g := e.gang
	g.scope.mu.Lock()
	diverged := g.attempt.diverged // The next server would not know that, and would keep the save.
	g.scope.mu.Unlock()
	p := g.volume.points
	open := p.state.Open
	isStillOpen := open != nil && open.Number == g.attempt.number
	if isStillOpen && open.Exit == "" && !diverged {
		// Without it, the commands count as killed.
		_ = p.Update(ctx, func(s *manifest.State) { s.Open.Exit = string(e.exit) })
	}
}

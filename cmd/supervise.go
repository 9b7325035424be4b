package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"muster/driver"
	"muster/internal/checkpoint/member"
	"muster/internal/console"
	"muster/internal/host/front"
	"muster/internal/host/proctree"
	"muster/internal/run/record"
	"muster/store"
)

const (
	// What a supervisor tells its front, in case it is killed.
	spoolNote = "spool"
	runNote   = "run"

	stuckAfter  = time.Second
	salvageTime = 10 * time.Second
)

// takePart makes this process a supervisor, if a front started it. A front that was run before main
// only gets here if its supervisor crashed.
func (in *invocation) takePart() (err error) {
	in.crash = proctree.EarlyCrash()
	if !front.Supervised() {
		return nil
	}
	if in.link, err = proctree.Attach(); err == nil {
		in.checked = in.quitIfStuck()
	}
	return err
}

// quitIfStuck lets a signal end a supervisor whose command line is slow to check, as when it names a
// file on a dead mount. Nothing has been started by then. An earlier signal waits for the job.
func (in *invocation) quitIfStuck() (stop func()) {
	watching := make(chan func(), 1)
	timer := time.AfterFunc(stuckAfter, func() {
		watching <- in.handleRequests(func(r proctree.Request) {
			if !r.Forward {
				code := 128 + int(r.Signal)
				in.link.Close(code)
				os.Exit(code)
			}
		})
	})
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			(<-watching)()
		}
	})
}

// supervised runs work in a supervisor. In the front it starts one, which parses
// the same command line and comes back here.
func (in *invocation) supervised(work func() (int, error)) (int, error) {
	if in.link == nil {
		code, err := proctree.Front(in.argv, os.Environ())
		if in.crash, _ = errors.AsType[*proctree.Crash](err); in.crash != nil {
			return afterCrash(in)
		}
		return code, err
	}
	in.checked()
	if in.flags.lifeline {
		in.link.HoldLifeline()
	}
	tidyWhenSettled()
	return work()
}

// tidyWhenSettled puts off the first garbage collection, which would hold up the command's start. It then
// returns what the libraries' initialisation used, most of it for stores that this run does not have.
// The collection shrinks stacks, and growing them again reads the program's tables, so its pages are released later.
func tidyWhenSettled() {
	usual := debug.SetGCPercent(200)
	time.AfterFunc(front.Settled/2, func() {
		debug.SetGCPercent(usual)
		debug.FreeOSMemory()
	})
	time.AfterFunc(front.Settled, front.ReleaseProgramPages)
}

func afterCrash(in *invocation) (code int, err error) {
	if in.flags.job.Failover() {
		code = record.ComeBack
	}
	return code, errors.Join(in.crash, in.salvage(in.crash))
}

// salvage stores what a killed supervisor had not.
func (in *invocation) salvage(crash *proctree.Crash) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), salvageTime)
	defer cancel()
	if dir := crash.Notes[spoolNote]; dir != "" {
		_, statErr := os.Stat(dir)
		exists := statErr == nil
		if exists && member.Sync(ctx, dir, store.Open, in.log) != nil {
			err = fmt.Errorf("to store the rest of its logs, run: muster sync %s", console.Quote(dir))
		}
	}
	if dir := crash.Notes[runNote]; dir != "" {
		err = errors.Join(err, driver.Salvage(ctx, dir, in.flags.job, crash.Error()))
	}
	return err
}

// handleRequests passes signals and their like to handle until stop is called.
func (in *invocation) handleRequests(handle func(proctree.Request)) (stop func()) {
	done := make(chan struct{})
	var handling sync.WaitGroup
	handling.Go(func() {
		for {
			select {
			case r := <-in.link.Requests:
				handle(r)
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		handling.Wait()
	}
}

// passRequests gives signals to an executor, which tells the server of a stop, so
// that they agree on its cause. hosted gives the server in this process, or nil.
func (in *invocation) passRequests(hosted func() *driver.Job) (_ <-chan proctree.Request, stop func()) {
	requests := make(chan proctree.Request, 64)
	return requests, in.handleRequests(func(r proctree.Request) {
		if job := hosted(); job != nil {
			job.Heed(r)
		}
		select {
		case requests <- r:
		default: // The executor has finished, or has many requests waiting already.
		}
	})
}

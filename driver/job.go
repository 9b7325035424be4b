// Package driver is a job's life on the host of its server: it claims the run,
// keeps its record, gives the verdict and, for `muster launch`, runs the tasks.
package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"muster/internal/blob"
	"muster/internal/proctree"
	"muster/internal/record"
	"muster/internal/search"
	"muster/internal/spool"
	"muster/reservation"
	"muster/store"
)

// Options describes a job.
type Options struct {
	Logdir, AppID, Name string
	RunID               int // 0 for the next free one.
	RecordURL           string
	Config              reservation.Config

	Search     *search.Config // nil unless it is one.
	KeepSeed   bool           // A continued search takes its seed from the record.
	DropBeaten bool

	// Listener is where executors join. With none, the only one is in this process.
	Listener net.Listener
	Secret   string

	// Nearby says that the executors' own messages reach the same terminal.
	Nearby       bool
	Output       io.Writer // For the lead's output, with Config.ShowOutput.
	Resume       func(appID string, runID int) string
	SpoolParents []string
	Log          *logrus.Logger
}

// Job is a job that has started.
type Job struct {
	o       Options
	store   blob.Store // The log directory.
	run     blob.Store
	spool   *spool.Spool
	journal *journal
	server  *reservation.Server
	local   *localTasks // nil unless Launch was called.

	background sync.WaitGroup
	over       context.Context
	finish     context.CancelFunc
	hurried    context.Context // Ends when nobody will wait for an orderly end.
	hurry      context.CancelFunc
	stopping   context.Context // Ends when the job is told to stop.
	markStop   context.CancelFunc
}

// Start claims a run and starts its server. Wait must follow, unless it fails.
func Start(ctx context.Context, o Options) (_ *Job, err error) {
	j := &Job{o: o}
	if j.store, err = store.Open(ctx, o.Logdir); err != nil {
		return nil, fmt.Errorf("cannot use --logdir: %w", err)
	}
	defer func() {
		if err != nil {
			_ = j.store.Close()
		}
	}()
	run, err := newRecord(o)
	if err != nil {
		return nil, err
	}
	dir, earlier, err := j.claim(ctx, run)
	if err != nil {
		return nil, err
	}
	j.run = blob.Sub(j.store, dir)
	j.over, j.finish = context.WithCancel(context.Background())
	j.hurried, j.hurry = context.WithCancel(context.Background())
	j.stopping, j.markStop = context.WithCancel(context.Background())

	config := o.Config
	config.RunDir, config.Instance, config.Attempts = j.run.URI(""), run.Instance, run.Attempts
	parents := o.SpoolParents
	if local, ok := j.run.LocalPath(""); ok {
		parents = append(parents[:len(parents):len(parents)], local) // It may be the only writable mount.
	} else if config.Shape.PS > 0 {
		o.Log.Warn("each parameter server writes its checkpoint shard to the path that the chief names, which is local to the chief here.\n" +
			`Save with tf.train.CheckpointOptions(experimental_io_device="/job:chief"), or to a file system that every host mounts.`)
	}
	j.spool = spool.New(j.run, spool.Options{Parents: parents, Interval: config.SyncInterval, Patience: config.UploadTimeout, Log: o.Log})
	j.journal = newJournal(o, run, j.spool)
	o.Log.Infof("run directory: %s", config.RunDir)
	if o.Search != nil {
		config.Trials = newTrials(j.journal, earlier)
	}

	j.server = reservation.NewServer(config, j.observe)
	j.background.Go(func() { j.journal.keep(j.over) })
	j.background.Go(j.watchRequests)
	if o.Listener != nil {
		if err := j.server.Serve(o.Listener, o.Secret); err != nil {
			j.fail(err)
		}
	}
	return j, nil
}

func newRecord(o Options) (*record.Run, error) {
	now := time.Now().UTC()
	run := &record.Run{
		Format: record.Format, Instance: rand.Text(), AppID: o.AppID, Name: o.Name, Status: record.Running,
		Params: []byte("{}"), Span: record.Span{Started: now}, Updated: now, Owner: self(), Tasks: []record.Task{},
	}
	switch c := o.Search; {
	case c != nil:
		s, err := search.New(*c)
		if err != nil {
			return nil, err
		}
		run.Kind = s.Kind()
		run.Search = &record.Search{
			Method: c.Method, Params: c.Params, Direction: cmp.Or(c.Direction, "max"), Samples: c.Samples,
			Generations: c.Generations, Population: c.Population, Mutation: c.Mutation, Crossover: c.Crossover, Seed: c.Seed,
		}
	case o.Config.Shape.PS > 0:
		run.Kind = "parameter_server"
	default:
		run.Kind = map[reservation.Mode]string{
			reservation.Alone: "launcher", reservation.Mirrored: "mirrored",
			reservation.Gang: "collective_all_reduce", reservation.Open: "begin",
		}[o.Config.Mode]
	}
	return run, nil
}

func (j *Job) observe(e reservation.Event) {
	j.journal.observe(e)
	if e.Kind == reservation.Lost && j.o.Config.OneHost {
		// If it is only frozen, nobody else would ever end it or take its place.
		proctree.Tree{}.KillSupervisor(e.Pid)
	}
}

// Dir is the run's place in the store.
func (j *Job) Dir() string { return j.run.URI("") }

// Storage is the run's directory and its spool, for an executor in this process
// to share. Wait closes them.
func (j *Job) Storage() (blob.Store, *spool.Spool) { return j.run, j.spool }

// Record is the run's record as it stands.
func (j *Job) Record() *record.Run { return j.journal.snapshot() }

// Dialer reaches the job's server from inside this process.
func (j *Job) Dialer() *reservation.Dialer { return j.server.Dialer() }

// Handle acts on a signal to the server's process.
func (j *Job) Handle(r proctree.Request) {
	if r.Forward {
		j.local.signal(r.Signal)
		return
	}
	grace := j.o.Config.Grace
	if r.Hurry {
		grace = r.Within
		j.Hurry(grace)
	}
	j.markStop()
	j.server.Halt(reservation.StoppedBy(r.Why, 128+int(r.Signal)), grace)
}

// Hurry says that commands have only grace left, and that nobody will wait for
// this process much longer than that.
func (j *Job) Hurry(grace time.Duration) {
	time.AfterFunc(grace+proctree.OrphanGrace, func() {
		j.hurry()
		if !j.o.Config.OneHost { // Its own executors are left to finish their uploads.
			j.server.DropMembers()
		}
	})
}

// Abandon ends the job, unless it has ended, because its own executor has
// exited with code.
func (j *Job) Abandon(code int, err error) {
	if err != nil {
		j.fail(err)
		return
	}
	j.server.Halt(reservation.StoppedBy("its executor was told to go", cmp.Or(code, record.OwnError)), j.o.Config.Grace)
}

func (j *Job) fail(err error) {
	cause := &record.Cause{Host: self().Host, Reason: record.ReasonExit, Message: err.Error()}
	j.server.Halt(reservation.Verdict{Code: record.OwnError, Cause: cause}, j.o.Config.Grace)
}

// Wait sees the job to its end and returns its exit code. An error, which says
// what could not be stored, comes with a code that is not 0.
func (j *Job) Wait() (int, error) {
	defer j.store.Close()
	<-j.server.Ended()
	j.local.wait(j.stopping)
	j.server.Close(j.hurried)
	j.finish()
	j.background.Wait()

	run := j.journal.close(j.hurried)
	err := j.spool.Close(context.Background())
	j.sayVerdict(run)
	if err != nil {
		return cmp.Or(*run.ExitCode, record.OwnError), err
	}
	return *run.ExitCode, nil
}

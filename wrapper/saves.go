package wrapper

import (
	"context"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
	"muster/internal/checkpoint/resume"
	"muster/internal/console"
	"muster/internal/pyhook"
	"muster/internal/run/event"
	"muster/internal/run/record"
	"muster/reservation"
)

// saves is what an attempt does about its command's saves, by way of the Python hook. It offers Trainer and
// Lightning their own newest save, passes on what they report, and has them save on request.
type saves struct {
	attempt  *attempt
	trainers *pyhook.Trainers // nil without the hook.
	requests saveRequests
	strays   *straySaves

	stopServing func(ctx context.Context) // It lets a request that is under way go on until ctx ends.
	savedLast   bool
	raised      atomic.Bool // See pyhook.Message.

	// Until the trainers are closed, only their listener touches these.
	reported resume.Reports
	numbers  map[string]int // Of the saves that have begun and not ended.
	count    int
	able     bool
}

// watchSaves adds the hook's briefing to the ranks' variables. close must follow.
func (a *attempt) watchSaves(steps *pyhook.Watcher, paths commandPaths, ranks []*rank) *saves {
	task := a.assignment
	file := a.files.outputDir.Root().File
	s := &saves{attempt: a, numbers: map[string]int{}}
	s.strays = &straySaves{kept: []string{paths.outputDir, file}, inSearch: task.Trial != nil, steps: steps.Steps}
	s.strays.warn = func(text string) {
		console.FileOnly(a.files.logfile).Warn(text)
		a.server.Send(reservation.Report{Stray: text})
	}
	save := a.files.outputDir.Save()
	if task.NoAutoResume {
		save.Call = ""
	}
	briefing := briefHook(a.program, paths, save, ranks)
	briefing.File = pyhook.Bytes(file)
	var err error
	if s.trainers, err = steps.OpenTrainers(briefing, s.hear); err != nil {
		console.FileOnly(a.files.logfile).Infof("the Python hook cannot follow saves: %v", err)
	}
	for _, r := range ranks {
		r.spec.Env = s.trainers.Environment(r.spec.Env)
	}
	s.requests = saveRequests{trainers: s.trainers, orders: task.saveOrders, server: a.server, cutOff: task.cutOff}
	s.serve()
	return s
}

// briefHook is a pure function, like the rest of an attempt's briefing.
func briefHook(p *program, paths commandPaths, save checkpoint.Save, ranks []*rank) pyhook.Briefing {
	output := pyhook.Bytes(paths.outputDir)
	b := pyhook.Briefing{Output: output, Directories: []pyhook.Bytes{output}}
	if paths.inputDir != "" {
		b.Directories = append(b.Directories, pyhook.Bytes(paths.inputDir))
	}
	if save.Call != "" {
		last := filepath.Join(paths.outputDir, record.Unescape(save.Last))
		b.Offer = &pyhook.Offer{
			Path: pyhook.Bytes(paths.checkpoint()), Call: save.Call, Last: pyhook.Bytes(last), Time: save.Time,
		}
	}
	line := p.line(paths.save != "")
	argv := ranks[0].spec.Argv
	argv = argv[len(argv)-len(line):] // An interpreter may have been put before it.
	for _, word := range argv[len(p.argv):] {
		b.Added = append(b.Added, pyhook.Bytes(word))
	}
	b.Filled = filledWords(line, argv)
	return b
}

// filledWords lists the words in which muster has filled in what differs from one attempt to the next.
// A word that is only a placeholder could be any number, so it goes by the word before it as well.
func filledWords(line, argv []string) (filled []pyhook.Filled) {
	add := func(templates, words []string) {
		for i, template := range templates {
			if !strings.Contains(template, "{muster.") {
				continue
			}
			f := pyhook.Filled{Word: pyhook.Bytes(words[i]), Template: pyhook.Bytes(template)}
			if i > 0 && strings.HasPrefix(template, "{") && strings.HasPrefix(words[i-1], "-") {
				f.Before = pyhook.Bytes(words[i-1])
			}
			filled = append(filled, f)
		}
	}
	add(line, argv)
	for i, template := range line { // A shell's script has several.
		templates := strings.Fields(template)
		words := strings.Fields(argv[i])
		if len(words) > 1 && len(words) == len(templates) {
			add(templates, words)
		}
	}
	return filled
}

func (s *saves) serve() {
	ctx, cancel := context.WithCancel(context.Background())
	idle, finish := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() { s.requests.serve(ctx, idle) })
	s.stopServing = func(deadline context.Context) {
		defer cancel()
		defer context.AfterFunc(deadline, cancel)()
		finish()
		serving.Wait()
	}
}

func (s *saves) hear(m pyhook.Message) {
	a := s.attempt
	switch {
	case m.Outside != nil:
		s.strays.add(*m.Outside)
	case m.Raised:
		s.raised.Store(true)
	case m.Training && !s.able:
		s.able = true
		a.server.Send(reservation.Report{Save: &reservation.SaveReport{Able: true}})
	case m.Thread != nil && a.assignment.Task.Role.Trains():
		m.Thread.Name = a.assignment.Task.String() + "/" + m.Thread.Name
		a.server.Send(reservation.Report{Reported: &event.SaveReported{Thread: m.Thread}})
	case a.assignment.Seat() != 0: // Only the lead's saves are resumed from.
	case m.Reporting != nil:
		a.server.Send(reservation.Report{Reported: &event.SaveReported{Reporting: m.Reporting}})
	case m.Repeated != "":
		s.reported = s.reported.Withdrawing(m.Repeated)
		a.server.Send(reservation.Report{Reported: &event.SaveReported{Repeated: m.Repeated}})
	case m.Save != nil:
		r := s.number(*m.Save)
		s.reported = s.reported.With([]manifest.Reported{r})
		s.reported = s.reported[max(len(s.reported)-resume.MaxPending, 0):]
		a.server.Send(reservation.Report{Reported: &event.SaveReported{Save: &r}})
	}
}

// number gives both reports of a save the same number.
func (s *saves) number(save pyhook.Save) manifest.Reported {
	number, hasBegun := s.numbers[save.ID]
	delete(s.numbers, save.ID)
	if !hasBegun {
		s.count++
		number = s.count
		s.numbers[save.ID] = number
	}
	return manifest.Reported{
		Attempt: s.attempt.assignment.Attempt, Number: number,
		Name: record.Escape(string(save.Name)), Last: record.Escape(string(save.Last)),
		Time: save.Time, Fresh: save.Fresh, Call: save.Call, Optimizer: save.Optimizer,
	}
}

// beforeSignal must come before the command is signalled. If someone has asked for the stop, and the trainer
// can save on request, it waits for that save, for nearly all of the grace.
func (s *saves) beforeSignal(byItself bool) {
	shutdown := s.attempt.assignment.shutdown
	why, _ := shutdown.why()
	if byItself || why.Reason == "" || why.isFailure() || why.cutOff {
		s.release()
		return
	}
	if err := s.requests.check(); err != nil {
		s.requests.refuse(reservation.LastSave, err)
		s.release()
		return
	}
	s.trainers.SaveFirst()
	defer s.release()
	ctx, cancel := context.WithTimeout(shutdown.expired, why.Grace-why.Grace/10)
	defer cancel()
	began := time.Now()
	s.stopServing(ctx)
	s.savedLast = s.requests.carryOut(ctx, reservation.LastSave)
	if s.savedLast {
		s.attempt.log.Infof("the trainer has saved for the stop, in %s", console.Duration(time.Since(began)))
	} else if ctx.Err() != nil {
		s.attempt.log.Warnf("the trainer could not save within the grace of %s, so its last save stands.\n"+
			"Raise --grace, if the scheduler allows that much time", console.Duration(why.Grace))
	}
}

func (s *saves) release() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	s.stopServing(now)
	if s.trainers != nil {
		s.trainers.Release()
	}
}

// diesOfSIGTERM is for proctree.Tree.
func (s *saves) diesOfSIGTERM(pid int) bool {
	return s.trainers != nil && s.trainers.DiesOfSIGTERM(pid)
}

// worth corrects what the files are worth. Ranks that have done nothing since their last save have saved and
// exited, whatever signal ended them. A trainer that raised an exception has failed, whatever its wrapper says.
func (s *saves) worth(exit checkpoint.Exit) checkpoint.Exit {
	if s.savedLast && s.trainers.Parked() {
		return checkpoint.Saved
	}
	if exit == checkpoint.Yielded && s.hasRaised() {
		return checkpoint.Failed
	}
	return exit
}

// hasRaised first hears all that the hook has said so far.
func (s *saves) hasRaised() bool {
	if s.trainers != nil {
		s.trainers.Flush()
	}
	return s.raised.Load()
}

// close tells the server the last that the hook has said.
func (s *saves) close() {
	s.release()
	if s.trainers != nil {
		s.trainers.Close()
	}
	s.strays.finish(s.attempt.result.outcome.Status == record.Succeeded)
	task := s.attempt.assignment
	if len(s.reported) > 0 && task.cutOff.Err() != nil {
		name := path.Join(scopeOf(task.Assignment), manifest.ReportedFile(task.Task.String(), task.Attempt))
		s.attempt.files.spool.Put(name, record.Encode(s.reported))
	}
}

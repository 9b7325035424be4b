package reservation

import (
	"time"

	"muster/internal/record"
	"muster/internal/search"
)

// maxLosses is how often a trial may lose its executor. A trial can itself be
// what kills them, by taking all memory.
const maxLosses = 3

// pool is the plan of a search: each trial is an attempt by whichever executor
// is free.
type pool struct {
	*rules
	again    []*attempt // Trials to be run again.
	setbacks map[string]setbacks
	unstored *Verdict
}

type setbacks struct{ losses, failures int }

func (p *pool) schedule() (lacking bool) {
	p.seatFloating()
	for place := 0; place < len(p.places) && p.live < p.seated; place++ {
		m := p.places[place]
		if m == nil || m.attempt != nil {
			continue
		}
		a := p.next()
		if a == nil {
			break
		}
		p.begin(a, []*member{m}, nil)
	}
	if p.live == 0 && len(p.again) == 0 && p.Trials.Done() {
		if p.unstored == nil {
			p.unstored = &Verdict{}
		}
		p.end(*p.unstored)
		return false
	}
	return p.seated == 0
}

func (p *pool) next() *attempt {
	if len(p.again) > 0 {
		a := p.again[0]
		p.again = p.again[1:]
		return a
	}
	if trial, attempts, ok := p.Trials.Next(); ok {
		return &attempt{number: attempts + 1, trial: &trial}
	}
	return nil
}

func (p *pool) wake() time.Time { return time.Time{} }

func (p *pool) settles(*attempt) *Verdict { return p.halted }

func (p *pool) concluded(a *attempt) {
	if p.unstored == nil {
		p.unstored = a.unstoredBy
	}
	var v Verdict
	if a.failure != nil {
		v = *a.failure
	}
	switch {
	case v.Cause != nil && p.halted != nil:
		// Not the trial's doing. A resumed search runs it again.
	case v.Cause != nil && v.Cause.Reason == record.ReasonStore:
		p.halt(v, p.Grace) // That executor would fail every trial in turn.
	case v.Cause != nil && p.retries(*a.trial, v.Cause):
		p.again = append(p.again, &attempt{number: a.number + 1, trial: a.trial})
		p.announce(a, Event{Kind: Restart, Cause: v.Cause, Text: "the trial will run again"})
	default:
		delete(p.setbacks, a.trial.Dir)
		if v.Cause != nil {
			a.metric = nil
		}
		if stop := p.Trials.Report(*a.trial, v, a.metric); stop != nil {
			p.halt(*stop, min(p.Grace, crashGrace))
		}
	}
}

func (p *pool) retries(trial search.Trial, cause *record.Cause) bool {
	if p.setbacks == nil {
		p.setbacks = map[string]setbacks{}
	}
	s := p.setbacks[trial.Dir]
	switch cause.Reason {
	case record.ReasonPreempted:
	case record.ReasonLost:
		s.losses++
	default:
		s.failures++
	}
	p.setbacks[trial.Dir] = s
	return s.losses < maxLosses && s.failures <= p.MaxRestarts
}

func (p *pool) missed(complaint *record.Cause) Verdict { return Verdict{record.OwnError, complaint} }

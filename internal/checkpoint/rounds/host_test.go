package rounds

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"muster/internal/checkpoint"
	"muster/internal/checkpoint/manifest"
)

// host is a simulated trainer's disk, and the member that watches it.
type host struct {
	*world
	rank     int
	skew     time.Duration
	disk     map[string]simFile
	unsent   []checkpoint.Change
	pending  map[string]checkpoint.Change
	version  int
	round    int // The one whose files it is uploading.
	landsAt  time.Duration
	up, down time.Duration // When each direction of its connection is free.

	blocked, ended, dead bool
	last                 *checkpoint.Ending
}

type simFile struct {
	content
	size      int64
	format    checkpoint.Format
	dir, open bool
}

func (h *host) clock(at time.Duration) int64 { return int64(at + h.skew) }

func (h *host) note(name string, c checkpoint.Change) {
	f := h.disk[name]
	h.version++
	c.Name = name
	c.Version = h.version
	c.Time = h.clock(h.now)
	c.Changed = c.Time
	if !c.Removed && c.Kind == manifest.Regular {
		c.Open = f.open
		c.Size = f.size
		c.Format = f.format
	}
	if f.dir && c.Kind == manifest.Regular {
		c.Kind = manifest.Directory
	}
	if len(h.unsent) == 0 {
		h.at(h.now+h.upTo(checkpoint.PushInterval), h.push)
	}
	whole := c
	if earlier, ok := h.pending[c.Key()]; ok {
		whole = c.After(earlier)
	}
	h.pending[c.Key()] = whole
	if i := slices.IndexFunc(h.unsent, func(u checkpoint.Change) bool { return u.Key() == c.Key() }); i >= 0 {
		c = c.After(h.unsent[i])
		h.unsent = slices.Delete(h.unsent, i, i+1)
	}
	h.unsent = append(h.unsent, c)
}

func (h *host) below(dir string) []string {
	names := slices.Sorted(maps.Keys(h.disk))
	return slices.DeleteFunc(names, func(name string) bool { return !manifest.Within(name, dir) })
}

func (h *host) perform(o op) {
	old, existed := h.disk[o.name]
	switch {
	case h.ended || h.blocked:
	case o.verb == "barrier":
		h.blocked = h.disturbed > 0
	case o.verb == "open", o.verb == "close":
		o.file.open = o.verb == "open"
		h.disk[o.name] = o.file
		h.note(o.name, checkpoint.Change{New: !existed, Writes: oneIf(!o.file.open)})
	case o.verb == "mkdir" && !existed:
		o.file.dir = true
		h.disk[o.name] = o.file
		h.note(o.name, checkpoint.Change{New: true})
	case o.verb != "mkdir" && existed:
		if o.verb == "rename" && old.dir {
			h.note(o.to, checkpoint.Change{Entry: manifest.Entry{Kind: manifest.Moved}, From: o.name})
		}
		for _, name := range h.below(o.name)[:len(h.below(o.name))*oneIf(o.verb == "rename")] {
			to := o.to + name[len(o.name):]
			_, replaces := h.disk[to]
			h.disk[to] = h.disk[name]
			h.note(to, checkpoint.Change{New: !replaces, Renamed: true, Writes: oneIf(!h.disk[to].dir)})
		}
		for _, name := range slices.Backward(h.below(o.name)) {
			h.note(name, checkpoint.Change{Removed: true})
			delete(h.disk, name)
		}
	}
}

func (h *host) send(r checkpoint.Report) {
	r.Clock = h.clock(h.now)
	if !h.dead {
		h.at(h.delay(&h.up), func() { h.step(Message{h.rank, r}) })
	}
}

func (h *host) push() {
	if len(h.unsent) > 0 {
		h.send(checkpoint.Report{Changes: h.unsent})
		h.unsent = nil
	}
}

// steps gives the last step alone, which is all that the rules need to decide.
func (h *host) steps() (steps checkpoint.Steps) {
	if at, made := h.lastStep(h.now); made {
		steps.Slowest = h.clock(at)
		steps.Recent = []checkpoint.Step{{Number: h.countSteps(at), Time: steps.Slowest}}
	}
	return steps
}

// reportStep reports the first step after a time, if one is ever made.
func (h *host) reportStep(since time.Duration, question int) {
	h.at(max(h.nextStep(since), h.now), func() {
		if at, made := h.lastStep(h.now); made && at > since && !h.ended {
			h.push()
			h.send(checkpoint.Report{Stepped: question, Steps: h.steps()})
		}
	})
}

func (h *host) put(c checkpoint.Change, round string) checkpoint.Change {
	h.serial++
	c.Data = fmt.Sprintf("data/%d.%s/%d", h.attempts, round, h.serial)
	h.store[c.Data] = h.disk[c.Name].content
	return c
}

func (h *host) obey(o checkpoint.Order) {
	switch {
	case o.Release != nil && h.last == nil:
		done := o.Release.Done
		maps.DeleteFunc(h.pending, func(key string, c checkpoint.Change) bool { return c.Version <= done[key] })
		h.round *= oneIf(h.round != o.Release.Round)
	case h.ended:
	case o.AwaitStep != nil:
		h.reportStep(h.now-o.AwaitStep.Within, o.AwaitStep.Number)
	case o.Round != nil:
		h.push()
		h.send(checkpoint.Report{Scanned: o.Round.Number, Steps: h.steps()})
		if len(o.Round.Wants) > 0 {
			h.capture(*o.Round)
		}
	}
}

func (h *host) capture(r checkpoint.Round) {
	var captured []*checkpoint.Change
	for _, want := range r.Wants {
		switch c := h.pending[want.Name]; {
		case want.Version != 0 && c.Version != want.Version:
			h.send(checkpoint.Report{Void: r.Number})
			return
		case c.HasData() && c.Version > 0 && (!c.Open || want.Open):
			captured = append(captured, new(h.put(c, fmt.Sprint(r.Number))))
		}
	}
	large := slices.ContainsFunc(captured, func(c *checkpoint.Change) bool { return c.Size > tiny })
	h.round = r.Number
	h.landsAt = h.now + h.upTo(h.upload)*time.Duration(oneIf(large))
	h.at(h.landsAt, func() {
		if h.round == r.Number {
			h.send(checkpoint.Report{Stored: r.Number, Files: captured})
			for _, c := range captured {
				if h.ended && h.pending[c.Name].Version == c.Version {
					h.pending[c.Name] = *c
				}
			}
		}
	})
}

// end is the end of the command, which closes its files as they are.
func (h *host) end(exit checkpoint.Exit) {
	if h.ended {
		return
	}
	h.ended = true
	end := checkpoint.Ending{Exit: exit, Signalled: h.clock(h.now), Steps: h.steps()}
	for _, name := range slices.Sorted(maps.Keys(h.disk)) {
		if f := h.disk[name]; f.open {
			f.open = exit == checkpoint.Stopped || exit == checkpoint.Yielded // Only then has muster seen it open.
			h.disk[name] = f
			h.note(name, checkpoint.Change{Writes: oneIf(!f.open)})
		}
	}
	h.at(max(h.now, h.landsAt)+h.upTo(h.upload)+time.Millisecond, func() {
		h.push()
		if h.dead {
			return
		}
		for _, c := range slices.SortedFunc(maps.Values(h.pending), checkpoint.ByVersion) {
			if c.Unstored() {
				c = h.put(c, manifest.LastRound)
			}
			end.Changes = append(end.Changes, &c)
		}
		h.last = &end
		h.send(checkpoint.Report{End: h.last})
	})
}

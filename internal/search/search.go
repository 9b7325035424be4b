// Package search decides which trials a hyperparameter search runs: a list, a
// grid, random points or differential evolution. It has no clock and does no
// I/O. Trials go out through Next and metrics come back through Report, and the
// course that a search takes depends on its seed and those metrics alone, never
// on the order in which they arrive.
package search

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Trial is one run of the command.
type Trial struct {
	Dir        string // Relative to the run: [generation.<g>/]<key>.
	Generation int
	Point      Point
}

// An Update is what has been decided since the last one.
type Update struct {
	Generations []GenerationSummary
	// Beaten holds the keys of trials that can never be in the population again.
	// Each is listed once, and none is as good as the best.
	Beaten []string
}

// A GenerationSummary describes the population that a generation left. Best and
// Average are over the members that have a metric, and nil if none has.
type GenerationSummary struct {
	Number        int
	Best, Average *float64
}

// A Search is a numbered sequence of points, each made when its turn comes. It
// is not safe for concurrent use.
type Search struct {
	kind     string
	space    space
	minimize bool

	total     int
	place     func(i int) []float64 // Called once for each i, in order.
	evolution *evolution            // Nil for the other methods.

	made    int                 // Calls of place so far.
	ready   *Trial              // Made, but neither handed out nor passed over.
	running map[string]bool     // By key.
	scores  map[string]*float64 // By key; nil for a trial that gave no metric.
	update  Update
}

// Kind returns the directory under which this method's runs are stored.
func (s *Search) Kind() string { return s.kind }

// Better reports whether metric a is strictly better than b.
func (s *Search) Better(a, b float64) bool {
	if s.minimize {
		return a < b
	}
	return a > b
}

// beats is Better with a missing metric ranked last.
func (s *Search) beats(a, b *float64) bool {
	return a != nil && (b == nil || s.Better(*a, *b))
}

// Unused returns the parameters that no argument uses as {name}.
func (s *Search) Unused(argv []string) []string {
	var names []string
	for _, a := range s.space {
		if !slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, "{"+a.name+"}") }) {
			names = append(names, a.name)
		}
	}
	return names
}

// Remember records a trial that an earlier run of this search finished, so that
// it is not run again. Call it before Next. Generations that are completed from
// memory alone are told of in the first Update.
func (s *Search) Remember(key string, metric *float64) {
	s.scores[key] = nil
	if metric != nil && !math.IsNaN(*metric) && !math.IsInf(*metric, 0) {
		s.scores[key] = new(*metric)
	}
}

// Next hands out a trial. It returns false when none can start now: all are
// out, or the next generation needs the metrics of this one.
func (s *Search) Next() (Trial, bool) {
	s.advance()
	if s.ready == nil {
		return Trial{}, false
	}
	t := *s.ready
	s.ready = nil
	s.running[t.Point.Key()] = true
	return t, true
}

// Report records how a trial from Next ended. A nil metric ranks last. Only the
// first report of a trial counts.
func (s *Search) Report(t Trial, metric *float64) Update {
	if key := t.Point.Key(); s.running[key] {
		delete(s.running, key)
		s.Remember(key, metric)
	}
	s.advance()
	update := s.update
	s.update = Update{}
	return update
}

// Done reports whether every trial has ended.
func (s *Search) Done() bool {
	done, total := s.Progress()
	return done == total
}

// Progress counts trials. A remembered or repeated point is done as soon as its
// turn comes. The total of a grid too large to count is the largest int.
func (s *Search) Progress() (done, total int) {
	s.advance()
	done = s.made - len(s.running)
	if s.ready != nil {
		done--
	}
	return done, s.total
}

// advance passes over the points that need no run, until a trial is ready or
// none can be.
func (s *Search) advance() {
	for {
		if s.ready != nil {
			key := s.ready.Point.Key()
			if _, scored := s.scores[key]; !scored && !s.running[key] {
				return
			}
			s.ready = nil
		}
		if e := s.evolution; e != nil && e.full() {
			if len(s.running) > 0 {
				return
			}
			e.selection()
		}
		if s.made == s.total {
			return
		}
		point := s.space.point(s.place(s.made))
		s.made++
		s.ready = &Trial{Dir: point.Key(), Point: point}
		if e := s.evolution; e != nil {
			s.ready.Generation = e.generation
			s.ready.Dir = fmt.Sprintf("generation.%d/%s", e.generation, s.ready.Dir)
		}
	}
}

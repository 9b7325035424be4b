package preempt

import (
	"slices"
	"sync"
	"time"
)

// An event is one reason that a provider gives for taking the machine.
type event struct {
	id, detail string
	deadline   time.Time
	// estimated marks a deadline counted from now, as the provider names none.
	// The first estimate holds; otherwise each poll would put it off.
	estimated bool
}

// within returns an event that is due after the provider's usual warning.
func within(warning time.Duration, id, detail string) event {
	return event{id: id, detail: detail, deadline: time.Now().Add(warning), estimated: true}
}

// A board turns what the feeds say, over and over, into news.
type board struct {
	source string
	notify func(Notice)

	mu       sync.Mutex
	standing [][]event // By feed.
	told     *event
}

func (b *board) post(feed int, events []event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, e := range events {
		for _, old := range b.standing[feed] {
			if e.estimated && old.id == e.id && old.deadline.Before(e.deadline) {
				events[i].deadline = old.deadline
			}
		}
	}
	b.standing[feed] = events

	var nearest *event
	if all := slices.Concat(b.standing...); len(all) > 0 {
		nearest = new(slices.MinFunc(all, func(x, y event) int { return x.deadline.Compare(y.deadline) }))
	}
	if b.told != nil && (nearest == nil || nearest.deadline.After(b.told.deadline)) {
		b.notify(Notice{Source: b.source, Detail: b.told.detail, Withdrawn: true})
		b.told = nil
	}
	if nearest != nil && (b.told == nil || nearest.deadline.Before(b.told.deadline)) {
		b.notify(Notice{Source: b.source, Deadline: nearest.deadline, Detail: nearest.detail})
	}
	b.told = nearest
}

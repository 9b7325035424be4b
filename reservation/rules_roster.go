package reservation

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"muster/internal/console"
	"muster/internal/record"
)

const (
	firstReminder = 2 * time.Second
	maxReminder   = time.Minute
	namesShown    = 8
)

// roster is who holds which place.
type roster struct {
	members  map[string]*member
	places   []*member
	seated   int
	floating []*member // Admitted, with a place still to be chosen.
	standing []*member // Waiting for a place to come free.
	departed int       // Admitted members that have been told to go.
	// outside is an address at which a member on another host reached the server.
	outside string
}

type member struct {
	Hello
	place    int // AnyIndex until it has one.
	admitted bool
	leaving  bool
	notice   *Notice // Its machine is going; Deadline is on the rules' clock.

	attempt *attempt // nil while it has nothing to do.
	last    *attempt // Its current attempt, or the one that it has finished.
	progress
}

func (r *rules) name(m *member) string {
	if m.place == AnyIndex {
		return "an executor"
	}
	return r.Shape.Task(m.place).String()
}

// join admits an executor, or gives the reason why not.
func (r *rules) join(h Hello) (refusal string) {
	m := &member{Hello: h, place: AnyIndex}
	if r.verdict != nil {
		r.send(m, r.endOrder())
		return ""
	}
	if refusal = r.vet(m); refusal != "" {
		r.emit(m, Event{Kind: Refused, Text: refusal})
		return refusal
	}
	r.members[m.ID] = m
	if r.fits(m) {
		r.admit(m)
	} else {
		r.standing = append(r.standing, m)
		r.send(m, &Order{Wait: true})
	}
	return ""
}

func (r *rules) vet(m *member) (refusal string) {
	size := len(r.places)
	switch {
	case m.Address == "" || len(m.Address) > maxHost || m.Port < 0 || m.Port > 65535:
		return "its address is not valid; check --advertise"
	case m.Index < AnyIndex || m.Index >= size:
		return fmt.Sprintf("--index %d is out of range: this job has indexes 0 to %d", m.Index, size-1)
	case r.fits(m), m.Standby && m.Fault == nil:
		return ""
	}
	// A replacement often arrives while the old holder is still cleaning up.
	if m.Index != AnyIndex && r.places[m.Index] != nil {
		holder := r.places[m.Index]
		if holder.leaving || holder.notice != nil {
			return ""
		}
		return fmt.Sprintf("index %d (%s) is held by a live executor on %s; give each executor its own --index", m.Index, r.name(holder), holder.Host)
	}
	if r.departed > 0 {
		return ""
	}
	return fmt.Sprintf("all %d places are taken; start fewer executors, or raise --workers", size)
}

func (r *rules) fits(m *member) bool {
	return r.present() < len(r.places) && (m.Index == AnyIndex || r.places[m.Index] == nil)
}

func (r *rules) present() int { return r.seated + len(r.floating) }

func (r *rules) admit(m *member) {
	m.admitted = true
	if m.Index == AnyIndex {
		r.floating = append(r.floating, m)
	} else {
		r.seat(m, m.Index)
	}
	if m.via != "" && !isLoopback(m.via) {
		r.outside = m.via
	}
	r.emit(m, Event{Kind: Joined, Text: fmt.Sprintf("%d of %d", r.present(), len(r.places))})
	if f := m.Fault; f != nil {
		r.halt(Verdict{max(f.Code(), 1), r.blame(m, record.ReasonExit, f.Message)}, crashGrace)
	}
}

func (r *rules) seat(m *member, place int) {
	m.place, r.places[place] = place, m
	r.seated++
}

// seatFloating gives out the free places. Executors without a GPU go first to
// ps roles, and then to the other roles that do not train.
func (r *rules) seatFloating() {
	if len(r.floating) == 0 {
		return
	}
	var queue, without []*member
	for _, m := range r.floating {
		if m.HasGPU {
			queue = append(queue, m)
		} else {
			without = append(without, m)
		}
	}
	r.floating = nil
	fill := func(from *[]*member, suits func(Role) bool) {
		for place := 0; place < len(r.places) && len(*from) > 0; place++ {
			if r.places[place] == nil && suits(r.Shape.Task(place).Role) {
				r.seat((*from)[0], place)
				*from = (*from)[1:]
			}
		}
	}
	fill(&without, func(role Role) bool { return role == PS })
	queue = append(queue, without...)
	fill(&queue, func(Role) bool { return true })
}

// endpoint is where peers reach m. One that joined over loopback, while others
// came from elsewhere, is on the server's host and reached as the server was.
func (r *rules) endpoint(m *member) Endpoint {
	if !m.Advertised && r.outside != "" && isLoopback(m.Address) {
		return Endpoint{r.outside, m.Port}
	}
	return Endpoint{m.Address, m.Port}
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// remove frees m's place, for a waiting executor if one fits.
func (r *rules) remove(m *member) {
	delete(r.members, m.ID)
	is := func(other *member) bool { return other == m }
	if !m.admitted {
		r.standing = slices.DeleteFunc(r.standing, is)
		return
	}
	if m.leaving {
		r.departed--
	}
	if m.place == AnyIndex {
		r.floating = slices.DeleteFunc(r.floating, is)
	} else {
		r.places[m.place] = nil
		r.seated--
	}
	if i := slices.IndexFunc(r.standing, r.fits); i >= 0 {
		next := r.standing[i]
		r.standing = slices.Delete(r.standing, i, i+1)
		r.admit(next)
	}
}

// release lets go of a member that has no attempt, while the job goes on.
func (r *rules) release(m *member, end End) {
	r.send(m, &Order{End: &end})
	r.remove(m)
}

// await keeps the clock on a job that lacks members, and ends it when that runs out.
func (r *rules) await(lacking bool) {
	switch {
	case !lacking:
		r.waitingSince = time.Time{}
	case r.waitingSince.IsZero():
		r.waitingSince, r.remindAt = r.now, r.now.Add(firstReminder)
	case r.due(r.waitingSince.Add(r.JoinTimeout)):
		_, missing := r.attendance()
		r.end(r.plan.missed(&record.Cause{Task: missing[0], Reason: record.ReasonMissing, Message: fmt.Sprintf(
			"%d of %d tasks joined within %s; missing: %s.\nCheck that their executors started, or raise --join-timeout",
			r.present(), len(r.places), console.Duration(r.JoinTimeout), someOf(missing))}))
	case r.due(r.remindAt):
		joined, missing := r.attendance()
		text := fmt.Sprintf("%d of %d tasks have joined", r.present(), len(r.places))
		if len(joined) > 0 {
			text += ": " + someOf(joined)
		}
		r.emit(nil, Event{Kind: Waiting, Text: text + "; waiting for " + someOf(missing)})
		r.remindAt = r.now.Add(min(2*r.now.Sub(r.waitingSince), maxReminder))
	}
}

// attendance names who is there and who is not. Executors without an index are
// counted into the first free places.
func (r *rules) attendance() (joined, missing []string) {
	floating := r.floating
	for place, m := range r.places {
		if m == nil && len(floating) > 0 {
			m, floating = floating[0], floating[1:]
		}
		if name := r.Shape.Task(place).String(); m == nil {
			missing = append(missing, name)
		} else {
			joined = append(joined, name+" on "+m.Host)
		}
	}
	return joined, missing
}

func someOf(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}

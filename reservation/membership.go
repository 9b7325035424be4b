package reservation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"muster/internal/compilecache"
	"muster/internal/console"
	"muster/internal/moment"
	"muster/internal/run/event"
	"muster/internal/run/record"
)

const (
	firstReminder = 2 * time.Second
	maxReminder   = time.Minute
	namesShown    = 8
	namesRecorded = 100
)

const hiddenRemedy = "No other executor has found this job, which is in the default log directory. " +
	"Give all of them a --logdir that every host sees"

// membership decides who is in the job: it admits, refuses and releases executors, keeps spares on standby,
// and waits for the members that are missing.
type membership struct {
	policy   membershipPolicy
	settings Settings // For spares, which need them to fetch a restore point.
	clock    *clock
	out      *outbox
	roster   *roster
	// admitted is called after each admission. A spare may be admitted whenever a member is removed.
	admitted func(*member)

	point     string             // The manifest of the newest restore point.
	rehearsal *Rehearsal         // The lead's latest.
	seed      *compilecache.Seed // The same.
	tokens    *Order             // The newest credentials, for each executor that joins.
	fault     string             // Why the last executor that was refused cannot run its command.
	hadGuest  bool               // An executor outside the server's process has been admitted.

	survivors   int       // Members of the last server that have yet to join.
	survivorsBy time.Time // When the wait for them ends; zero once it has.

	waitingSince time.Time // Zero unless the job cannot go on for lack of members.
	remindAt     time.Time
}

// join admits an executor, puts it on standby or refuses it.
func (ms *membership) join(m *member, jobHasTrained bool) (refusal string) {
	refusal = ms.vet(m, jobHasTrained)
	if refusal != "" {
		ms.out.aboutMember(m, event.Refused{Why: refusal})
		if m.Fault != nil {
			ms.fault = fmt.Sprintf("An executor on %s %s", m.Host, m.Fault.Message)
		}
		return refusal
	}
	ms.roster.members[m.ID] = m
	if ms.tokens != nil {
		ms.out.send(m, ms.tokens)
	}
	if m.isSurvivor() && ms.awaitsSurvivors() {
		ms.greetSurvivor(m)
	}
	if ms.roster.fits(m) {
		ms.admit(m)
	} else {
		ms.bench(m)
	}
	return ""
}

func (ms *membership) vet(m *member, jobHasTrained bool) (refusal string) {
	size := len(ms.roster.places)
	validAddress := m.Address != "" && len(m.Address) <= maxHost
	validPort := m.Port >= 0 && m.Port <= maxPort
	switch {
	case !validAddress || !validPort:
		return "its address is not valid; check --advertise"
	case m.Index != AnyIndex && !ms.roster.hasPlace(m.Index):
		return fmt.Sprintf("--index %d is out of range: this job has indexes 0 to %d", m.Index, size-1)
	case m.Fault != nil && ms.policy.refusesFaulty && jobHasTrained:
		return "it " + m.Fault.Message // One bad host must not end a job that has trained.
	case ms.roster.fits(m), m.Standby && m.Fault == nil:
		return ""
	}
	// A replacement often arrives while the old holder is still cleaning up.
	if holder := ms.roster.holder(m.Index); holder != nil {
		if holder.leaving || holder.notice != nil {
			return ""
		}
		return fmt.Sprintf("index %d (%s) is held by a live executor on %s; give each executor its own --index",
			m.Index, holder.name(), holder.Host)
	}
	if ms.roster.leaving > 0 {
		return ""
	}
	return fmt.Sprintf("the job has all of its %d executors; start fewer, or raise --workers", size)
}

func (ms *membership) admit(m *member) {
	ms.roster.admit(m)
	if !m.Hosts {
		ms.hadGuest = true
	}
	ms.out.aboutMember(m, event.Joined{Present: ms.roster.present(), Places: len(ms.roster.places), Command: m.Command})
	ms.admitted(m)
}

// bench puts m on standby.
func (ms *membership) bench(m *member) {
	ms.roster.bench(m)
	ms.keepWaiting(m)
}

// keepWaiting tells m that it has no work for now, and gives it the restore point to fetch meanwhile.
func (ms *membership) keepWaiting(m *member) {
	ms.out.send(m, &Order{Wait: true})
	ms.sendFollow(ms.rehearsal, m)
}

// remove takes m out of the job. If that frees a place, the best spare gets it.
func (ms *membership) remove(m *member) {
	ms.roster.remove(m)
	if !m.admitted {
		return
	}
	standby := ms.roster.standby
	best := -1
	for i, spare := range standby {
		if ms.roster.fits(spare) && (best < 0 || spare.isBetterSpareThan(standby[best])) {
			best = i
		}
	}
	if best >= 0 {
		ms.admit(ms.roster.callUp(best))
	}
}

// release lets go of a member that has no attempt, while the job goes on.
func (ms *membership) release(m *member, end End) {
	ms.out.send(m, &Order{End: &end})
	ms.remove(m)
}

// releaseAll lets go of every member and spare, at the job's end.
func (ms *membership) releaseAll(end *Order) {
	for _, m := range slices.Concat(ms.roster.places, ms.roster.unplaced, ms.roster.standby) {
		if m != nil {
			ms.out.send(m, end)
		}
	}
	*ms.roster = *newRoster(ms.roster.shape)
}

// swapForSpare gives m's place to a spare, and puts m on standby.
func (ms *membership) swapForSpare(m *member, why string) {
	ms.out.aboutMember(m, event.Left{Why: why})
	ms.remove(m)
	ms.bench(m)
}

// replaceCulprit gives a spare the place of m, which has caused two failures in a row. It reports whether it did.
func (ms *membership) replaceCulprit(m *member) bool {
	if !ms.policy.replacesCulprits || !ms.roster.has(m) || m.leaving {
		return false
	}
	if !slices.ContainsFunc(ms.roster.standby, func(spare *member) bool { return spare.canReplace(m) }) {
		return false
	}
	ms.swapForSpare(m, "two attempts in a row failed there, so a spare takes its place")
	return true
}

// replaceBadGPUs gives the places of idle members with a bad or suspect GPU to spares with better ones.
// Where there is no such spare, a search lets go of a member that has no GPU left.
func (ms *membership) replaceBadGPUs() {
	if len(ms.roster.standby) == 0 && !ms.policy.dropsWithoutGPU {
		return
	}
	for _, m := range slices.Concat(ms.roster.places, ms.roster.unplaced) {
		if m == nil || m.WorstGPU == record.GPUSound || m.attempt != nil || m.leaving {
			continue
		}
		if m.Hosts && !ms.policy.benchesHost {
			continue
		}
		isBetter := func(spare *member) bool { return spare.WorstGPU < m.WorstGPU && spare.canReplace(m) }
		hasBetter := slices.ContainsFunc(ms.roster.standby, isBetter)
		isExpendable := !m.Hosts && ms.roster.present() > 1
		switch {
		case hasBetter && m.WorstGPU == record.GPUSuspect:
			ms.swapForSpare(m, "one of its GPUs may be failing, so a spare takes its place")
		case hasBetter:
			ms.swapForSpare(m, "it has a bad GPU, so a spare takes its place")
		case ms.policy.dropsWithoutGPU && m.GPUCount == 0 && isExpendable:
			const message = "this executor has no working GPU, so the search goes on without it"
			ms.out.aboutMember(m, event.Left{Why: "it has no working GPU"})
			ms.release(m, End{Code: record.OwnError, Message: message})
		}
	}
}

// shareTokens sends credentials to every member and spare, and keeps them for executors that join later.
func (ms *membership) shareTokens(content []byte) {
	ms.tokens = &Order{Tokens: &content}
	for _, id := range slices.Sorted(maps.Keys(ms.roster.members)) {
		ms.out.send(ms.roster.members[id], ms.tokens)
	}
}

// sharePoint tells the executors that have no place of a gang's new restore point.
func (ms *membership) sharePoint(manifest string) {
	ms.point = manifest
	ms.sendFollow(nil, ms.roster.withNoPlace()...)
}

// sendFollow takes the rehearsal only if that is news, since it has hundreds of kilobytes.
func (ms *membership) sendFollow(rehearsal *Rehearsal, to ...*member) {
	hasNews := ms.point != "" || ms.rehearsal != nil || ms.seed != nil
	if !hasNews || !ms.policy.sparesFollowPoints {
		return
	}
	order := &Order{Follow: &Follow{Settings: ms.settings, Manifest: ms.point, Rehearsal: rehearsal, Seed: ms.seed}}
	for _, m := range to {
		ms.out.send(m, order)
	}
}

func (r *roster) withNoPlace() []*member { return slices.Concat(r.standby, r.unplaced) }

// expectSurvivors begins the wait for the members of the last server. No attempt may begin while their
// commands could still run, and a survivor joins only after its command has stopped.
func (ms *membership) expectSurvivors() {
	if ms.survivors > 0 {
		ms.survivorsBy = ms.clock.now.Add(ms.policy.survivorWait)
	}
}

func (ms *membership) awaitsSurvivors() bool { return !ms.survivorsBy.IsZero() }

func (ms *membership) expireSurvivorWait() {
	if ms.clock.due(ms.survivorsBy) {
		ms.survivorsBy = time.Time{}
	}
}

// greetSurvivor counts a member of the last server. If there is no room for it, a newcomer goes on standby.
func (ms *membership) greetSurvivor(m *member) {
	ms.survivors--
	if ms.survivors <= 0 {
		ms.survivorsBy = time.Time{}
	}
	if m.Index != AnyIndex || ms.roster.fits(m) {
		return
	}
	isNewcomer := func(other *member) bool { return !other.isSurvivor() }
	if i := slices.IndexFunc(ms.roster.unplaced, isNewcomer); i >= 0 {
		ms.bench(ms.roster.unplaced[i])
	}
}

// mayBeHidden reports whether nothing shows that other executors can find this job.
// Each of them may then have a job of its own, and none of those may train alone.
func (ms *membership) mayBeHidden() bool {
	return ms.policy.mayBeHidden && ms.roster.hosted && !ms.hadGuest
}

// await reminds the user of a job that lacks members. At the join timeout it gives the cause for ending the job.
func (ms *membership) await(lacking bool) (timedOut *record.Cause) {
	now := ms.clock.now
	switch {
	case !lacking:
		ms.waitingSince = time.Time{}
	case ms.waitingSince.IsZero():
		ms.waitingSince = now
		ms.remindAt = now.Add(firstReminder)
	case ms.clock.due(ms.waitingSince.Add(ms.policy.joinTimeout)):
		return ms.missingCause()
	case ms.clock.due(ms.remindAt):
		ms.remind()
		ms.remindAt = now.Add(min(2*now.Sub(ms.waitingSince), maxReminder))
	}
	return nil
}

// deadline is when await next has something to do, or zero.
func (ms *membership) deadline() time.Time {
	if ms.waitingSince.IsZero() {
		return time.Time{}
	}
	return moment.Earliest(ms.remindAt, ms.waitingSince.Add(ms.policy.joinTimeout))
}

func (ms *membership) remind() {
	joined, missing := ms.roster.attendance()
	waiting := record.Waiting{
		Present: ms.roster.present(),
		Places:  len(ms.roster.places),
		Missing: missing[:min(len(missing), namesRecorded)],
	}
	text := fmt.Sprintf("%d of %d executors have joined", waiting.Present, waiting.Places)
	if len(joined) > 0 {
		text += ": " + someOf(joined)
	}
	text += "; waiting for " + someOf(missing)
	ms.out.aboutJob(event.Waiting{Text: text, Waiting: waiting})
}

func (ms *membership) missingCause() *record.Cause {
	_, missing := ms.roster.attendance()
	remedy := "Check that their executors started, or raise --join-timeout"
	if ms.mayBeHidden() {
		remedy = hiddenRemedy
	}
	message := fmt.Sprintf("%d of %d executors joined within %s; missing: %s.\n%s",
		ms.roster.present(), len(ms.roster.places), console.Duration(ms.policy.joinTimeout), someOf(missing), remedy)
	if ms.fault != "" {
		message += ".\n" + ms.fault
	}
	return &record.Cause{Task: missing[0], Reason: record.ReasonMissing, Message: message}
}

func someOf(names []string) string {
	if len(names) <= namesShown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesShown], ", "), len(names)-namesShown)
}

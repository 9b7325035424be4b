package checkpoint

import (
	"fmt"
	"testing"
	"time"

	"muster/internal/record"
)

// BenchmarkPoint is the server's work from the first change of a save to its manifest, with no network or store.
func BenchmarkPoint(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			roles := make([]role, size)
			for i := range roles {
				roles[i] = role{Writer: fmt.Sprint("worker:", i), Lead: i == 0, Trains: true}
			}
			r, now, step := newRules(nil, roles, nil, time.Second, nil), time.Now(), 0
			for b.Loop() {
				step++
				saved := make([][]change, size)
				for i := range saved {
					for part := range 4 {
						name := func(step int) string { return fmt.Sprintf("checkpoint-%d/rank%d.%c.pt", step, i, 'a'+part) }
						saved[i] = append(saved[i], change{entry: entry{Name: name(step), Size: 1, Data: name(step)}, New: true, Writes: 1, Version: 8*step + part},
							change{entry: entry{Name: name(step - 2)}, Removed: true, Version: 8*step + 4 + part})
					}
					now = now.Add(time.Second / time.Duration(size)) // The members finish within a second.
					r.step(now, message{i, report{Changes: saved[i]}})
				}
				now = now.Add(time.Minute)
				number := r.step(now, tick{}).orders[0].order.Round.Number
				var out output
				for i := range saved {
					out = r.step(now, message{i, report{Scanned: number}})
				}
				record.Encode(manifest{out.commits[0].files.sorted()})
				r.step(now, committed{number})
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(step*size), "µs/member")
		})
	}
}

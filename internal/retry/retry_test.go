package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v5"
)

func TestDo(t *testing.T) {
	refused, denied := errors.New("refused"), errors.New("denied")
	for name, c := range map[string]struct {
		late func(context.Context) error // Each try after half an hour of refusals.
		want error
	}{
		"outlasts the library's own limit": {func(context.Context) error { return nil }, nil},
		"stops at a permanent error":       {func(context.Context) error { return backoff.Permanent(denied) }, denied},
		"names the cause, not the timeout": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, refused},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				start := time.Now()
				err := Do(ctx, Pauses(time.Second, time.Minute), func() error {
					if time.Since(start) < 30*time.Minute {
						return refused
					}
					return c.late(ctx)
				})
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

// Package failover finds the active one among a nameservice's NameNodes, and
// bounds the time that a call may spend on that.
package failover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"muster/hdfsutil/internal/remote"
	"muster/internal/blob"
	"muster/internal/retry"
)

const (
	// TryTimeout is how long one NameNode has to answer.
	TryTimeout = 15 * time.Second
	// electionTime is how long a call waits for a standby to take over.
	electionTime = 30 * time.Second
	// outageTime is how long it tries when no NameNode answers at all. A wrong
	// address should fail quickly, and the spool does its own waiting.
	outageTime = time.Second
)

// A Ring is the NameNodes of one file system.
type Ring struct {
	Addresses []string
	// Advice follows the error when no NameNode can be found by its name.
	Advice string

	active atomic.Int32
}

// Do calls try for each NameNode in turn, from the one that answered last,
// until one gives a real answer. try must keep to TryTimeout.
func (r *Ring) Do(ctx context.Context, try func(address string) error) error {
	start := time.Now()
	err := retry.Do(ctx, retry.Pauses(40*time.Millisecond, 1500*time.Millisecond), func() error {
		first, limit := int(r.active.Load()), outageTime
		var failures []string
		for i := range r.Addresses {
			if err := ctx.Err(); err != nil {
				return err
			}
			n := (first + i) % len(r.Addresses)
			err := try(r.Addresses[n])
			var dns *net.DNSError
			switch {
			case err != nil && ctx.Err() != nil:
				return ctx.Err()
			case remote.IsException(err, "StandbyException", "RetriableException", "ObserverRetryOnActiveException"):
				limit = electionTime
			case err == nil || errors.As(err, new(*remote.Exception)) || blob.Permanent(err):
				r.active.Store(int32(n))
				return backoff.Permanent(err)
			case errors.As(err, &dns) && dns.IsNotFound:
				err = fmt.Errorf("no such host (%s)", r.Advice)
			}
			failures = append(failures, fmt.Sprintf("%s: %v", r.Addresses[n], err))
		}
		err := fmt.Errorf("no active NameNode answers: %s", strings.Join(failures, "; "))
		if time.Since(start) >= limit {
			return backoff.Permanent(err)
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

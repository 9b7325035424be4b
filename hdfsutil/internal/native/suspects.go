package native

import (
	"context"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"muster/hdfsutil/internal/backend"
	"muster/hdfsutil/internal/wire"
)

// suspects is the DataNodes that get no new blocks for now.
type suspects struct {
	mu    sync.Mutex
	nodes map[string]suspect
}

type suspect struct {
	node  wire.Message // A DatanodeInfoProto.
	until time.Time
}

func nodeAddress(node wire.Message, byName bool) string {
	const ip, hostName, transferPort = 1, 2, 4
	id := node.Get(1)
	host := id.Text(ip)
	if byName {
		host = id.Text(hostName)
	}
	return net.JoinHostPort(host, strconv.FormatUint(id.Int(transferPort), 10))
}

// blame finds out which nodes of a failed pipeline are down, since the library
// does not tell. If all answer, one is set aside briefly: a guess at a node
// that hangs, which later failures improve on.
func (s *suspects) blame(ctx context.Context, pipeline []wire.Message, byName bool) (finding string) {
	var addresses []string
	down := make([]bool, len(pipeline))
	var probes sync.WaitGroup
	for i, node := range pipeline {
		address := nodeAddress(node, byName)
		addresses = append(addresses, address)
		probes.Go(func() {
			conn, err := backend.Dial(ctx, address)
			if down[i] = err != nil && ctx.Err() == nil; err == nil {
				_ = conn.Close()
			}
		})
	}
	probes.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.nodes == nil {
		s.nodes = map[string]suspect{}
	}
	for i, node := range pipeline {
		if down[i] {
			s.nodes[addresses[i]] = suspect{node, time.Now().Add(10 * time.Minute)}
			finding = "DataNode " + addresses[i] + " cannot be reached"
		}
	}
	if finding != "" {
		return finding
	}
	if len(pipeline) > 1 {
		i := rand.N(len(pipeline))
		s.nodes[addresses[i]] = suspect{pipeline[i], time.Now().Add(3 * backend.Silence)}
	}
	return "a write to the DataNodes " + strings.Join(addresses, ", ") + " failed (if all do, compare dfs.data.transfer.protection with theirs)"
}

func (s *suspects) current() (nodes []wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, suspect := range s.nodes {
		if time.Now().After(suspect.until) {
			delete(s.nodes, address)
		} else {
			nodes = append(nodes, suspect.node)
		}
	}
	return nodes
}

// pardon gives every node another chance, when no other is left.
func (s *suspects) pardon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.nodes)
}

package cmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"

	"muster/driver"
	"muster/internal/proctree"
)

// listen opens the server's port.
func (in *invocation) listen(address, secret string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w.\nGive an address of this host", address, err)
	}
	if !resolved.IP.IsLoopback() && secret == "" {
		return nil, errors.New("a server will not listen beyond loopback without a secret.\n" +
			"Give it and every executor the same MUSTER_SECRET or --secret-file, such as from: head -c 32 /dev/urandom | base64")
	}
	if !resolved.IP.IsLoopback() && len(secret) < weakSecret {
		in.log.Warnf("a secret of fewer than %d characters can be guessed by anyone who can connect", weakSecret)
	}
	host, _, _ := net.SplitHostPort(address)
	if _, notIP := netip.ParseAddr(host); notIP != nil && host != "localhost" && resolved.IP.IsLoopback() {
		in.log.Warnf("%s means %s here, which other hosts cannot reach; listen on 0.0.0.0 for them", host, resolved.IP)
	}
	l, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w.\nChoose another address, or port 0 for any free port", err)
	}
	return l, nil
}

// joinAddress is where executors find l. For a listener on all interfaces, that
// is the first one's address, which needs no DNS and no route.
func joinAddress(l net.Listener) string {
	bound := l.Addr().(*net.TCPAddr)
	if !bound.IP.IsUnspecified() {
		return bound.String()
	}
	best := net.IPv4(127, 0, 0, 1)
	interfaces, _ := net.Interfaces() // With none, loopback is all there is.
	for _, nic := range interfaces {
		addresses, _ := nic.Addrs()
		for _, address := range addresses {
			own, ok := address.(*net.IPNet)
			if ok && nic.Flags&net.FlagRunning != 0 && own.IP.IsGlobalUnicast() && (best.IsLoopback() || best.To4() == nil && own.IP.To4() != nil) {
				best = own.IP
			}
		}
	}
	return net.JoinHostPort(best.String(), strconv.Itoa(bound.Port))
}

// startJob starts a job, unless a stop is asked for first. With no job, the code
// and error say how to exit.
func (in *invocation) startJob(o driver.Options) (_ *driver.Job, code int, err error) {
	if in.underDocker() {
		o.Config.Grace = initGrace
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var early *proctree.Request
	stopWatching := in.handleRequests(func(r proctree.Request) {
		if !r.Forward && early == nil {
			early = &r
			cancel()
		}
	})
	job, err := driver.Start(ctx, o)
	stopWatching()
	switch {
	case early == nil:
		return job, 0, err
	case job == nil:
		return nil, 128 + int(early.Signal), nil
	}
	job.Handle(*early)
	code, err = job.Wait()
	return nil, code, err
}

// handleRequests passes signals and their like to handle until stop is called.
func (in *invocation) handleRequests(handle func(proctree.Request)) (stop func()) {
	done := make(chan struct{})
	var handling sync.WaitGroup
	handling.Go(func() {
		for {
			select {
			case r := <-in.link.Requests:
				handle(r)
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		handling.Wait()
	}
}

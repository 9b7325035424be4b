package horovod

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"
)

// Env returns the HOROVOD_* variables, as K=V, of member self. hosts holds the
// advertised address of each training member, lead first. Ranks run host by
// host in order of first appearance, so the lead is rank 0.
func Env(hosts []string, self int, rendezvousHost string, rendezvousPort int) ([]string, error) {
	if self < 0 || self >= len(hosts) {
		return nil, fmt.Errorf("member %d is not among Horovod's %d ranks", self, len(hosts))
	}
	if ip := net.ParseIP(rendezvousHost); ip != nil && ip.To4() == nil {
		return nil, fmt.Errorf("the lead's address %s is IPv6, and Horovod's rendezvous needs IPv4; give the lead an IPv4 address with --advertise", rendezvousHost)
	}
	iface, err := interfaceOf(hosts[self])
	if err != nil {
		return nil, fmt.Errorf("find Horovod's network interface: %w; set --advertise to an address that this machine holds", err)
	}
	p := place(hosts, self)
	return []string{
		"HOROVOD_CONTROLLER=gloo",
		"HOROVOD_CPU_OPERATIONS=gloo",
		"HOROVOD_GLOO_RENDEZVOUS_ADDR=" + rendezvousHost,
		"HOROVOD_GLOO_RENDEZVOUS_PORT=" + strconv.Itoa(rendezvousPort),
		"HOROVOD_GLOO_IFACE=" + iface,
		"HOROVOD_HOSTNAME=" + hosts[self],
		"HOROVOD_RANK=" + strconv.Itoa(p.rank),
		"HOROVOD_SIZE=" + strconv.Itoa(len(hosts)),
		"HOROVOD_LOCAL_RANK=" + strconv.Itoa(p.localRank),
		"HOROVOD_LOCAL_SIZE=" + strconv.Itoa(p.localSize),
		"HOROVOD_CROSS_RANK=" + strconv.Itoa(p.crossRank),
		"HOROVOD_CROSS_SIZE=" + strconv.Itoa(p.crossSize),
	}, nil
}

// A position is a member's place in the gang, on its host, and among the
// members of other hosts that have its local rank.
type position struct{ rank, localRank, localSize, crossRank, crossSize int }

func place(hosts []string, self int) position {
	var p position
	var order []string
	members := map[string]int{}
	for i, host := range hosts {
		if members[host] == 0 {
			order = append(order, host)
		}
		if i == self {
			p.localRank = members[host]
		}
		members[host]++
	}
	before := 0
	for _, host := range order {
		if host == hosts[self] {
			p.rank, p.localSize, p.crossRank = before+p.localRank, members[host], p.crossSize
		}
		before += members[host]
		if members[host] > p.localRank {
			p.crossSize++
		}
	}
	return p
}

// interfaceOf names the interface that holds host, an address or a name.
func interfaceOf(host string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	ips, err := net.DefaultResolver.LookupIP(ctx, "ip", host)
	if err != nil {
		return "", err
	}
	ifaces, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	for _, ip := range ips {
		for _, iface := range ifaces {
			if holds(iface, ip) {
				return iface.Name, nil
			}
		}
	}
	return "", fmt.Errorf("no interface has the address %s", host)
}

func holds(iface net.Interface, ip net.IP) bool {
	if ip.IsLoopback() { // It answers for all of 127/8, yet lists one address.
		return iface.Flags&net.FlagLoopback != 0
	}
	addrs, _ := iface.Addrs() // An interface that has just gone holds nothing.
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok && network.IP.Equal(ip) {
			return true
		}
	}
	return false
}

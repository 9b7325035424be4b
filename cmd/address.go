package cmd

import (
	"net"
	"os"
	"strconv"
	"strings"
)

// joinAddress is where executors find l. For a listener on all interfaces that
// is a guess, which --advertise overrides; any address of the host works.
func joinAddress(l net.Listener, advertised string) string {
	bound := l.Addr().(*net.TCPAddr)
	if advertised == "" || bound.IP.IsLoopback() {
		advertised = bound.IP.String()
	}
	if net.ParseIP(advertised).IsUnspecified() {
		advertised = outwardAddress().String()
	}
	return net.JoinHostPort(advertised, strconv.Itoa(bound.Port))
}

// outwardAddress needs no DNS, and uses a default route only as a hint.
func outwardAddress() net.IP {
	routes, _ := os.ReadFile("/proc/net/route")
	interfaces, _ := net.Interfaces() // With none, loopback is all there is.
	best, bestScore := net.IPv4(127, 0, 0, 1), -1
	for _, nic := range interfaces {
		addresses, _ := nic.Addrs()
		for _, address := range addresses {
			own, ok := address.(*net.IPNet)
			if !ok || nic.Flags&net.FlagRunning == 0 || !own.IP.IsGlobalUnicast() {
				continue
			}
			score := 0
			for _, merit := range []bool{ // The weightiest first.
				strings.Contains(string(routes), "\n"+nic.Name+"\t00000000\t"), !isContainerBridge(nic.Name), own.IP.To4() != nil,
			} {
				if score *= 2; merit {
					score++
				}
			}
			if score > bestScore {
				best, bestScore = own.IP, score
			}
		}
	}
	return best
}

// isContainerBridge matches interfaces that have the same address on every host.
func isContainerBridge(name string) bool {
	for _, prefix := range []string{"docker", "br-", "virbr", "podman", "cni", "lxc"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

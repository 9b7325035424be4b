//go:build bench

package bench

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"sync"
	"time"
)

// bareTLS times n mutual TLS 1.3 handshakes on loopback with none of muster's
// code: the least that joining with a secret could take.
func bareTLS(n int) float64 {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	check(err)
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.CurveP256}, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert, InsecureSkipVerify: true,
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()

	var handshakes sync.WaitGroup
	start := time.Now()
	for range n {
		client, err := net.Dial("tcp", listener.Addr().String())
		check(err)
		defer client.Close()
		server, err := listener.Accept()
		check(err)
		defer server.Close()
		handshakes.Go(func() { check(tls.Client(client, config).Handshake()) })
		handshakes.Go(func() { check(tls.Server(server, config).Handshake()) })
	}
	handshakes.Wait()
	return time.Since(start).Seconds()
}

package reservation

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"

	"muster/internal/host/access"
)

// Each side opens with the magic, the protocol's version, and 1 if TLS follows.
const magic = "muster"

// ProtocolVersion must be the same on both sides. Raise it whenever a message changes, in its fields or in
// its meaning. That includes the messages of internal/checkpoint, which pass through the server unread.
const ProtocolVersion = 4

var errWrongKey = errors.New("wrong key")

// Refusal is an answer from the server that trying again will not change.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }

const notMuster = "the other side is not muster; check the address"

// FromMuster reports whether it was a muster that refused, and not some other program.
func (r *Refusal) FromMuster() bool { return r.Reason != notMuster }

// handshake opens connections. It checks that both sides speak the same protocol, and that
// both know the secret or, with none, are one user of one host. The zero value is for a
// connection within one process.
type handshake struct {
	tls      *tls.Config // nil without a secret.
	sameUser bool
}

// newHandshake derives two Ed25519 keys from the secret, one for servers and one for
// clients. Each side shows its own and accepts only the other, so no name,
// authority or clock is involved.
func newHandshake(secret string, server bool) (handshake, error) {
	if secret == "" {
		return handshake{sameUser: true}, nil
	}
	seeds, err := hkdf.Key(sha256.New, []byte(secret), nil, "muster reservation keys 1", 2*ed25519.SeedSize)
	if err != nil {
		return handshake{}, fmt.Errorf("derive keys: %w", err)
	}
	own := ed25519.NewKeyFromSeed(seeds[:ed25519.SeedSize])
	peer := ed25519.NewKeyFromSeed(seeds[ed25519.SeedSize:])
	if server {
		own, peer = peer, own
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, own.Public(), own)
	if err != nil {
		return handshake{}, fmt.Errorf("make a certificate: %w", err)
	}
	want := peer.Public().(ed25519.PublicKey)
	return handshake{tls: &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: own}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection is stricter than what this turns off.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !want.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
		// The fastest curve in Go, which counts when thousands join at once.
		CurvePreferences:            []tls.CurveID{tls.CurveP256},
		DynamicRecordSizingDisabled: true, // Or the cluster would leave in many small writes.
	}}, nil
}

func (h handshake) preamble() []byte {
	if h.tls != nil {
		return append([]byte(magic), ProtocolVersion, 1)
	}
	return append([]byte(magic), ProtocolVersion, 0)
}

// compare explains how the other side's preamble differs from ours.
func (h handshake) compare(theirs []byte) error {
	version := theirs[len(magic)]
	secured := theirs[len(magic)+1] != 0
	switch {
	case string(theirs[:len(magic)]) != magic:
		return &Refusal{notMuster}
	case version != ProtocolVersion:
		return &Refusal{fmt.Sprintf(
			"the other side is another version of muster: it speaks protocol %d, and this one protocol %d; "+
				"use the same muster everywhere", version, ProtocolVersion)}
	case secured && h.tls == nil:
		return &Refusal{"only the other side has a secret; give both the same MUSTER_SECRET or --secret-file"}
	case !secured && h.tls != nil:
		return &Refusal{"the other side has no secret; give both the same MUSTER_SECRET or --secret-file"}
	}
	return nil
}

// checkUser stands in for the secret where there is none.
func (h handshake) checkUser(conn net.Conn) error {
	if !h.sameUser {
		return nil
	}
	err := access.CheckPeer(conn)
	if err == nil || errors.Is(err, access.ErrClosed) { // A connection that broke may be tried again.
		return err
	}
	return &Refusal{fmt.Sprintf("with no secret, the other side must be the same user on the same host, but %v; "+
		"give both the same MUSTER_SECRET or --secret-file", err)}
}

// asServer is the server's side of opening conn.
func (h handshake) asServer(conn net.Conn) (net.Conn, error) {
	theirs := make([]byte, len(magic)+2)
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return nil, err
	}
	refusal := h.compare(theirs)
	if refusal == nil {
		refusal = h.checkUser(conn) // Before the answer, while the client still holds its socket.
	}
	// The client makes the same checks, so the preamble is all that it needs to explain a refusal.
	if _, err := conn.Write(h.preamble()); err != nil {
		return nil, err
	}
	if refusal != nil || h.tls == nil {
		return conn, refusal
	}
	secured := tls.Server(conn, h.tls)
	return secured, secured.Handshake()
}

// asClient is the client's side of opening conn.
func (h handshake) asClient(conn net.Conn) (net.Conn, error) {
	if _, err := conn.Write(h.preamble()); err != nil {
		return nil, err
	}
	theirs := make([]byte, len(magic)+2)
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return nil, err
	}
	if err := h.compare(theirs); err != nil {
		return conn, err
	}
	if h.tls == nil {
		return conn, h.checkUser(conn)
	}
	secured := tls.Client(conn, h.tls)
	err := secured.Handshake()
	if errors.Is(err, errWrongKey) {
		err = &Refusal{"the server's secret is not this one; give both the same MUSTER_SECRET or --secret-file"}
	}
	return secured, err
}

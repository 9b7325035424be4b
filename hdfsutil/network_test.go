package hdfsutil

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func withoutHadoop(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	t.Setenv("HADOOP_USER_NAME", "trainer")
	t.Setenv("HADOOP_TOKEN_FILE_LOCATION", "")
	t.Setenv("MUSTER_KEYTAB", "")
}

func TestBadHadoopLocations(t *testing.T) {
	withoutHadoop(t)
	for location, want := range map[string]string{
		"hdfs:///runs":         "write hdfs://HOST:PORT/PATH",
		"hdfs://nn:port/runs":  "not HOST or HOST:PORT",
		"hdfs://nn/runs/12:30": "no colon",
		"viewfs://all/runs":    `no viewfs mount table "all"`,
	} {
		wantSays(t, second(Open(t.Context(), location)), location, want)
	}
	if got := openStore(t, "HDFS://nn/a b/../100%/").URI("x"); got != "hdfs://nn/100%/x" {
		t.Errorf("URI is %s", got)
	}
}

func TestWrongPortIsExplained(t *testing.T) {
	withoutHadoop(t)
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	address := strings.TrimPrefix(web.URL, "http://")
	for scheme, want := range map[string]string{"webhdfs": "needs the NameNode's web port", "swebhdfs": "has no TLS"} {
		wantSays(t, second(openStore(t, scheme+"://"+address).Stat(t.Context(), "x")), want)
	}

	greeter, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer greeter.Close()
	go func() {
		if conn, err := greeter.Accept(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			t.Cleanup(func() { _ = conn.Close() })
		}
	}()
	wantSays(t, second(openStore(t, "hdfs://"+greeter.Addr().String()).Stat(t.Context(), "x")), "needs the NameNode's RPC port")
}

func TestContextEndsACallToAMuteServer(t *testing.T) {
	withoutHadoop(t)
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer mute.Close()
	for _, scheme := range []string{"hdfs", "webhdfs"} {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
		s := openStore(t, scheme+"://"+mute.Addr().String())
		wantIs(t, s.Put(ctx, "x", strings.NewReader("x")), context.DeadlineExceeded)
		cancel()
	}
}

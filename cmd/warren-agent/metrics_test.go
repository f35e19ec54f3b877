package main

import (
	"net"
	"strings"
	"testing"
)

func TestMetricsStayOnLoopbackUnlessTold(t *testing.T) {
	for text, want := range map[string]string{
		"9903": "127.0.0.1:9903", ":9903": "127.0.0.1:9903", "localhost:9903": "127.0.0.1:9903",
		"0.0.0.0:9903": "0.0.0.0:9903", "[::1]:9903": "[::1]:9903",
		"0": "", "65536": "", "yes": "", "127.0.0.1": "", "::1": "", "example.com:9903": "",
	} {
		got, err := parseMetricsAddress(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestMetricsPortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	if _, err := serveMetrics(taken.Addr().String(), nil); err == nil || !strings.Contains(err.Error(), "choose another with --metrics-listen") {
		t.Errorf("got %v", err)
	}
}

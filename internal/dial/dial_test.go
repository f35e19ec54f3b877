package dial

import (
	"net/url"
	"testing"
)

func TestAddressAndLoopback(t *testing.T) {
	for _, c := range []struct {
		url, address string
		loopback     bool
	}{
		{"http://localhost", "localhost:80", true},
		{"ws://127.0.0.2/ws", "127.0.0.2:80", true},
		{"wss://[::1]", "[::1]:443", true},
		{"https://warren.Localhost.:8443", "warren.Localhost.:8443", true},
		{"https://localhost.example.com", "localhost.example.com:443", false},
		{"ws://[2001:db8::1]:8080", "[2001:db8::1]:8080", false},
	} {
		u, err := url.Parse(c.url)
		if err != nil {
			t.Fatal(err)
		}
		if address, loopback := Address(u), IsLoopback(u); address != c.address || loopback != c.loopback {
			t.Errorf("%s: got %s, %t; want %s, %t", c.url, address, loopback, c.address, c.loopback)
		}
	}
}

package developer

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestExposeAndShareUDP(t *testing.T) {
	t.Parallel()
	s := up(t)
	alice, bob := s.developer("alice"), s.developer("bob")
	service := must.Get(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer service.Close()
	port := fmt.Sprint(service.LocalAddr().(*net.UDPAddr).Port)
	expectContains(t, alice.expose(port, "--udp").Log(), "warren forward laptop/udp-"+port)

	// The number alone means TCP's port, which is another service.
	s.expectFailure(alice.Command("share", "laptop", port, "--name", "udp-"+port), "/UDP already")
	expectContains(t, s.output(alice.Command("share", "laptop", port, "--udp", "--with", "bob")), port+"/UDP")
	expectContains(t, s.output(alice.Command("doctor", "laptop")), "listens on UDP port "+port)

	forward := bob.start(bob.Command("forward", "alice.laptop/"+port, "0"))
	must.Do(t, forward.WaitLog("Forwarding"))
	client := must.Get(net.Dial("udp", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.Log())))(t)
	defer client.Close()
	rigtest.Eventually(t, func() error {
		_, errWrite := client.Write([]byte("hello"))
		errDeadline := service.SetReadDeadline(time.Now().Add(time.Second))
		_, errRead := service.Read(make([]byte, 8))
		return errors.Join(errWrite, errDeadline, errRead)
	})
}

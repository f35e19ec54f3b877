//go:build e2e && linux

package acme

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// retryIn returns the pause that a line of the log announces.
func retryIn(t *testing.T, line string) time.Duration {
	t.Helper()
	match := regexp.MustCompile(`retry_in=(\S+)`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("there is no retry_in in %s", line)
	}
	return must.Get(time.ParseDuration(match[1]))(t)
}

func TestCAThatIsDown(t *testing.T) {
	s := newSite(t)
	s.up()
	host := s.addWorkload("studio")
	must.Do(t, s.WaitLog("WARN", "cannot get a certificate", "host="+domain, "connection refused", "retry_in="))
	s.waitHosts("failing", 2)
	must.Do(t, s.checkBuiltInCA(host))

	s.ca.start()
	s.waitCertificate(domain, nil)
	s.waitCertificate(host, nil)
	s.waitHosts("failing", 0)

	// Issued certificates are served while the CA is down, also after a restart.
	s.ca.Kill()
	s.Kill()
	must.Do(t, s.Start())
	must.Get(s.handshake(host, s.ca.trust()))(t)

	// The restarted CA has forgotten the account.
	s.ca.start()
	s.waitCertificate(s.addWorkload("later"), nil)
}

func TestCAThatRefuses(t *testing.T) {
	s := newSite(t)
	s.ca.config["domainBlocklist"] = []string{hostOf("banned")}
	s.ca.addRecord(hostOf("astray"), "127.0.0.9")
	s.ca.start()
	// Pebble 2.4 panics on an order for the parent of a name that it blocks.
	s.up("--public-url", "https://warren.example.test")
	for host, mentions := range map[string][]string{
		s.addWorkload("banned"): {"rejectedIdentifier", "policy"},
		s.addWorkload("astray"): {"127.0.0.9", "A and AAAA records"},
	} {
		mentions = append(mentions, "WARN", "the CA refused a certificate", "host="+host)
		must.Do(t, s.WaitLog(mentions...))
		if pause := retryIn(t, s.Lines(mentions...)[0]); pause < 2*time.Minute {
			t.Errorf("%s is tried again after %v", host, pause)
		}
		must.Do(t, s.checkBuiltInCA(host))
	}
	s.waitCertificate(s.addWorkload("fine"), nil)
	s.waitHosts("failing", 2)
	must.Get(s.CLI.Output("delete", "banned"))(t)
	s.waitHosts("failing", 1)
}

func TestCAThatHangsDoesNotDelayShutdown(t *testing.T) {
	s := newSite(t)
	s.ca.start()
	s.up()
	s.waitCertificate(domain, nil)
	must.Do(t, s.ca.Signal(syscall.SIGSTOP))
	must.Do(t, s.checkBuiltInCA(s.addWorkload("studio")))
	must.Do(t, s.Signal(os.Interrupt))
	signalled := time.Now()
	rigtest.Expect(t, "the exit code", must.Get(s.Wait())(t), 0)
	// A stop takes milliseconds, unless it waits for certmagic to give up after 30 s.
	if took := time.Since(signalled); took > 20*time.Second {
		t.Errorf("the stop took %v", took)
	}
}

func TestCAThatIsNotTrusted(t *testing.T) {
	s := newSite(t)
	s.ca.start()
	s.up("--acme-ca-file=")
	must.Do(t, s.WaitLog("WARN", "cannot get a certificate", "unknown authority", "--acme-ca-file"))
	rigtest.Expect(t, "accounts", s.ca.accounts(), 0)
	// This site is on loopback, and not on the port that a real CA would try.
	must.Do(t, s.WaitLog("WARN", "port 443", "forwarded"))
}

func TestConflictingFlags(t *testing.T) {
	s := newSite(t)
	for flags, want := range map[string]string{
		"--tls-cert a.pem --tls-key b.pem":    "either --acme-email or --tls-cert",
		"--domain localhost":                  "needs a --domain",
		"--domain 192.0.2.1":                  "is not a DNS name",
		"--https-port 0":                      "needs an HTTPS port",
		"--public-url http://" + domain:       "must be https",
		"--public-url https://192.0.2.1":      "needs a host name",
		"--acme-email ops":                    "is not an address",
		"--acme-email=":                       "need --acme-email",
		"--acme-ca-file absent.pem":           "--acme-ca-file: open absent.pem",
		"--acme-directory http://" + s.ca.api: "must be an https URL",
	} {
		_, err := s.rig.Up(s.options(strings.Fields(flags)...))
		if got := fmt.Sprint(err); !strings.Contains(got, "exit status 1") || !strings.Contains(got, want) {
			t.Errorf("%s: got %v, want an error with %q", flags, err, want)
		}
	}
	rigtest.Expect(t, "the files in the data directory", len(must.Get(os.ReadDir(s.ports.Dir))(t)), 0)
}

//go:build e2e && linux

package node

import (
	"fmt"
	"net"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bpf"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
)

// wake does the rest of the cluster's part, with the server as the new pod.
func (l *lab) wake() {
	l.t.Helper()
	l.await("a request for a wake", l.asked)
	l.publish(sleep.Waking)
	l.serve(l.server)
	l.publish(sleep.Awake, l.server)
	l.route(l.server)
}

// Each client sends its first packet once, so only the one that was held can be answered.
func TestEveryClientIsHeldAndServed(t *testing.T) {
	for _, config := range []Config{{NICHook: bpf.GenericXDP, PodHook: bpf.TCX}, {NICHook: bpf.XDP, PodHook: bpf.GenericXDP}, {NICHook: bpf.TCX}} {
		for _, v6 := range []bool{false, true} {
			t.Run(fmt.Sprintf("NIC %s, pods %s, IPv6 %v", config.NICHook, config.PodHook, v6), func(t *testing.T) {
				l := newLab(t, v6)
				l.forbidRetransmission(l.client)
				l.forbidRetransmission(l.outsider)
				l.forbidRetransmission(nil)
				l.publish(sleep.Asleep)
				l.start(config)

				calls := []call{l.call(nil, "tcp", l.at(clusterIP, servicePort))}
				for _, network := range []string{"tcp", "udp"} {
					calls = append(calls, l.call(l.client, network, l.at(clusterIP, servicePort)), l.call(l.outsider, network, l.at(clusterIP, servicePort)),
						l.call(l.outsider, network, l.at(balancerIP, servicePort)), l.call(l.outsider, network, l.at(l.lan.IP(), nodePort)))
				}
				l.await("all to be held", func() bool { return l.held() == len(calls) })
				l.wake()
				for _, c := range calls {
					l.expect(c, l.server.IP)
				}
				l.await("all to be counted", func() bool { return l.packets("released") == len(calls) })
				l.expect(l.call(l.client, "tcp", l.at(clusterIP, servicePort)), l.server.IP)
				if n := l.packets("released"); n != len(calls) {
					t.Errorf("%d packets were held, want %d: an open port holds nothing", n, len(calls))
				}
			})
		}
	}
}

func TestAHostsDatagramWakes(t *testing.T) {
	l := newLab(t, false)
	l.publish(sleep.Asleep)
	l.start(Config{})
	l.call(nil, "udp", l.at(clusterIP, servicePort))
	l.await("a request for a wake", l.asked)
}

// A network plugin that translates at connect lets no packet have the ClusterIP.
func TestConnectAloneWakes(t *testing.T) {
	for _, v6 := range []bool{false, true} {
		t.Run(fmt.Sprint("IPv6 ", v6), func(t *testing.T) {
			l := newLab(t, v6)
			l.run(l.client.Prefix, "table inet mute { chain output { type filter hook output priority 0; policy drop; }; }", "nft", "-f", "-")
			l.start(Config{})
			address := l.at(clusterIP, servicePort)
			for _, send := range []func(){
				func() { l.call(l.client, "tcp", address) },
				func() {
					must.Do(t, l.client.Do(func() error {
						socket := must.Get(net.ListenPacket("udp", ""))(t)
						_, _ = socket.WriteTo([]byte("x"), must.Get(net.ResolveUDPAddr("udp", address))(t)) // It is muted.
						return socket.Close()
					}))
				},
			} {
				l.publish(sleep.Awake)
				l.publish(sleep.Asleep)
				send()
				l.await("a request for a wake", l.asked)
			}
		})
	}
}

func TestClientsWaitForANewPodThatListens(t *testing.T) {
	l := newLab(t, false)
	l.forbidRetransmission(l.client)
	l.publish(sleep.Asleep)
	l.start(Config{})
	tcp, udp := l.call(l.client, "tcp", l.at(clusterIP, servicePort)), l.call(l.client, "udp", l.at(clusterIP, servicePort))
	l.await("both to be held", func() bool { return l.held() == 2 })
	l.publish(sleep.Awake, l.server)
	l.expectWaiting(tcp) // kube-proxy still refuses.

	l.serve(l.spare)
	l.route(l.spare)
	l.expectWaiting(tcp) // It still leads to a pod that is ending.
	l.expectWaiting(udp)

	l.route(l.server)
	l.expectWaiting(tcp) // The new pod does not listen yet.
	l.serve(l.server)
	l.expect(tcp, l.server.IP)
}

func TestAPolicyAgainstTheNodeStopsNoClient(t *testing.T) {
	for _, verdict := range []string{"drop", "reject"} {
		t.Run(verdict, func(t *testing.T) {
			l := newLab(t, false)
			l.forbidRetransmission(l.client)
			l.run(l.server.Prefix, fmt.Sprintf("table ip firewall { chain input { type filter hook input priority 0; ip saddr != %s %s; }; }", l.client.IP, verdict), "nft", "-f", "-")
			l.publish(sleep.Asleep)
			l.start(Config{})
			c := l.call(l.client, "tcp", l.at(clusterIP, servicePort))
			l.wake()
			l.expect(c, l.server.IP)
		})
	}
}

func TestAHeldPacketPassesNoFirewall(t *testing.T) {
	l := newLab(t, false)
	l.run(nil, fmt.Sprintf("table ip firewall { chain forward { type filter hook forward priority 0; ip saddr %s reject with icmp host-unreachable; }; }", l.outsider.IP), "nft", "-f", "-")
	l.forbidRetransmission(l.outsider)
	l.publish(sleep.Asleep)
	l.start(Config{})
	c := l.call(l.outsider, "tcp", l.at(balancerIP, servicePort))
	l.wake()
	l.expect(c, "no route to host")
}

func TestWhatIsHeldIsBounded(t *testing.T) {
	l := newLab(t, false)
	l.publish(sleep.Asleep)
	l.start(Config{})
	conn := must.Get(l.client.DialContext(t.Context(), "udp", l.at(clusterIP, servicePort)))(t)
	defer conn.Close()
	const extra = 100
	for sent := 1; sent <= maxHeldPerPort+extra; sent++ {
		must.Get(conn.Write([]byte("x")))(t)
		if sent%1000 == 0 { // The ring is not what is being tested.
			l.await("the daemon to keep up", func() bool { return l.held() == sent })
		}
	}
	l.await("the rest to be dropped", func() bool { return l.packets("over_limit") == extra })

	l.call(l.client, "tcp", l.at(clusterIP, servicePort))
	l.await("a SYN to replace its first copy", func() bool { return l.packets("repeated") > 0 })
	if n := l.held(); n != maxHeldPerPort+1 {
		t.Errorf("%d packets are held, want %d", n, maxHeldPerPort+1)
	}
}

func TestPacketsPassOnceTheServiceOrTheDaemonIsGone(t *testing.T) {
	l := newLab(t, false)
	refused := func() {
		t.Helper()
		for _, from := range []*netlab.Host{l.client, l.outsider, nil} {
			l.expect(l.call(from, "tcp", l.at(clusterIP, servicePort)), "refused")
		}
	}
	l.publish(sleep.Asleep)
	l.start(Config{})
	c := l.call(l.client, "tcp", l.at(clusterIP, servicePort))
	l.await("it to be held", func() bool { return l.held() == 1 })
	must.Get(l.etcd.Delete(t.Context(), coordination.List.Key(l.service.IP)))(t)
	l.expect(c, "refused")
	refused()

	l.publish(sleep.Asleep)
	l.stop()
	refused()
	if l.heartbeat().NodeID != "" {
		t.Error("the heartbeat outlived the daemon")
	}
}

func TestClientsAreHeldWhileAnEmptyEtcdIsFilledAgain(t *testing.T) {
	l := newLab(t, false)
	l.forbidRetransmission(l.client)
	l.publish(sleep.Asleep)
	l.start(Config{})
	heal := l.remote.Cut()
	defer heal()
	l.await("the node to miss etcd", func() bool { return !l.daemon.Ready() })
	must.Get(l.etcd.Delete(t.Context(), coordination.Prefix, clientv3.WithPrefix()))(t)
	heal()
	l.await("it to be back", l.daemon.Ready)

	c := l.call(l.client, "tcp", l.at(clusterIP, servicePort))
	l.await("the client to be held", func() bool { return l.held() == 1 })
	l.publish(sleep.Asleep)
	l.wake()
	l.expect(c, l.server.IP)
}

func TestANodeWithoutEtcdFindsAServiceThatOthersWoke(t *testing.T) {
	l := newLab(t, false)
	l.publish(sleep.Asleep)
	l.start(Config{})
	heal := l.remote.Cut()
	defer heal()
	l.serve(l.server)
	l.route(l.server)
	l.expect(l.call(l.client, "tcp", l.at(clusterIP, servicePort)), l.server.IP)

	heal()
	l.await("its request to arrive after all", l.asked)
}

package firewall

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A clause is a match or an action.
type clause = []expr.Any

// apply replaces Warren's table in one transaction. With forward, the rules also hold for what comes from link.
func apply(rules Rules, forward bool) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "warren"}
	conn.AddTable(table) // Deleting one that does not exist would fail.
	conn.DelTable(table)
	conn.AddTable(table)
	add := func(chain *nftables.Chain, clauses ...clause) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(clauses...)})
	}
	filter := func(name string, hook *nftables.ChainHook) *nftables.Chain {
		return conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeFilter,
			Hooknum: hook, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop)})
	}
	accept, drop := verdict(expr.VerdictAccept, ""), verdict(expr.VerdictDrop, "")
	tcp, udp := meta(expr.MetaKeyL4PROTO, unix.IPPROTO_TCP), meta(expr.MetaKeyL4PROTO, unix.IPPROTO_UDP)
	replies := state(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)

	// A refusal lets a program fail at once, where a drop would make it wait.
	refuse := conn.AddChain(&nftables.Chain{Table: table, Name: "refuse"})
	add(refuse, tcp, clause{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}})
	add(refuse, clause{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_ADMIN_PROHIBITED}})
	toRefuse := verdict(expr.VerdictGoto, refuse.Name)

	egress := conn.AddChain(&nftables.Chain{Table: table, Name: "egress"})
	add(egress, meta(expr.MetaKeyNFPROTO, unix.NFPROTO_IPV6), toRefuse)
	// The resolver is often the host, or in a cloud the metadata address.
	add(egress, udp, port(53), accept)
	add(egress, tcp, port(53), accept)
	for _, to := range rules.Ports {
		if to.Addr().Is4() {
			add(egress, destination(netip.PrefixFrom(to.Addr(), 32)), tcp, port(to.Port()), accept)
		}
	}
	for _, rule := range rules.ordered() {
		switch {
		case !rule.to.Addr().Is4():
		case rule.open:
			add(egress, destination(rule.to), accept)
		default:
			add(egress, destination(rule.to), toRefuse)
		}
	}
	add(egress, accept)
	toEgress := verdict(expr.VerdictGoto, egress.Name)

	input, output, forwarded := filter("input", nftables.ChainHookInput), filter("output", nftables.ChainHookOutput), filter("forward", nftables.ChainHookForward)
	add(input, device(expr.MetaKeyIIFNAME, "lo"), accept)
	add(input, replies, accept)
	add(output, device(expr.MetaKeyOIFNAME, "lo"), accept)
	add(output, toEgress)
	if forward {
		add(forwarded, state(expr.CtStateBitINVALID), drop) // It would leave with its own source address.
		add(forwarded, device(expr.MetaKeyIIFNAME, link), toEgress)
		add(forwarded, replies, accept)
		add(conn.AddChain(&nftables.Chain{Table: table, Name: "masquerade", Type: nftables.ChainTypeNAT,
			Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityNATSource}),
			device(expr.MetaKeyIIFNAME, link), clause{&expr.Masq{}})
	}
	return conn.Flush()
}

func verdict(kind expr.VerdictKind, chain string) clause {
	return clause{&expr.Verdict{Kind: kind, Chain: chain}}
}

func equals(value []byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value} }

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: bits, Xor: make([]byte, 4)}
}

func meta(key expr.MetaKey, value ...byte) clause {
	return clause{&expr.Meta{Key: key, Register: 1}, equals(value)}
}

func device(key expr.MetaKey, name string) clause { return meta(key, []byte(name+"\x00")...) }

func state(bits uint32) clause {
	return clause{&expr.Ct{Key: expr.CtKeySTATE, Register: 1}, mask(binary.NativeEndian.AppendUint32(nil, bits)),
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)}}
}

func port(number uint16) clause {
	return clause{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}, equals(binary.BigEndian.AppendUint16(nil, number))}
}

// destination matches an IPv4 packet.
func destination(to netip.Prefix) clause {
	return clause{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 16, Len: 4},
		mask(net.CIDRMask(to.Bits(), 32)), equals(to.Addr().AsSlice())}
}

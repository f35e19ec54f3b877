// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// This file parses and classifies a packet, in the same way for every hook.
#pragma once

#include "maps.h"

// Each hook has different helpers for reading a packet. The hook is always passed as a
// constant, so that each program is compiled with only the helpers that it may call.
enum hook { HOOK_XDP, HOOK_TC, HOOK_NETFILTER, HOOK_SOCKET };

// A kind says what a packet means to a Service.
enum kind {
	// The packet cannot be parsed, or is of no interest.
	KIND_NOTHING,
	// The packet is an acknowledgement, a keep-alive, a FIN or a reset.
	KIND_CONTROL,
	// The packet has data for an open connection, or starts a fragmented datagram.
	KIND_USE,
	// The packet is a SYN or a whole datagram, which can be held and sent again.
	KIND_OPENING,
};

struct packet {
	struct endpoint from, to;
	// These are set only for TCP.
	__be32 acknowledged;
	bool fin, rst;
};

#define MAX_VLAN_TAGS 2
#define MAX_EXTENSION_HEADERS 6
#define MAX_HEADERS 2048

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS 0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

// OVERSIZED stands in for a length of zero, which means that offloads have made the packet
// too large for the length field.
#define OVERSIZED 0x10000

// load copies a header out of the packet, and fails if it is cut short.
static __always_inline bool load(enum hook hook, void *ctx, __u32 offset, void *to, const __u32 size)
{
	if (offset > MAX_HEADERS)
		return false;
	if (hook == HOOK_NETFILTER)
		return bpf_dynptr_read(to, size, ctx, offset, 0) == 0;

	struct xdp_md *xdp = ctx;
	struct __sk_buff *skb = ctx;
	void *at = (void *)(long)(hook == HOOK_XDP ? xdp->data : skb->data) + offset;
	void *end = (void *)(long)(hook == HOOK_XDP ? xdp->data_end : skb->data_end);
	if (at + size <= end) {
		__builtin_memcpy(to, __builtin_assume_aligned(at, 4), size);
		return true;
	}
	return hook == HOOK_TC && bpf_skb_load_bytes(skb, offset, to, size) == 0;
}

// A cursor is how far a packet has been read.
struct cursor {
	__u32 offset;
	// remaining counts the bytes after offset. It comes from the IP header, because frames may be padded.
	__s32 remaining;
	__u8 protocol;
	bool fragment;
};

static __always_inline void map_ipv4(__be32 *address, __be32 ipv4)
{
	address[0] = address[1] = 0;
	address[2] = bpf_htonl(0xffff);
	address[3] = ipv4;
}

static __always_inline bool read_ipv4(enum hook hook, void *ctx, struct cursor *c, struct packet *p)
{
	struct iphdr ip;
	if (!load(hook, ctx, c->offset, &ip, sizeof(ip)) || ip.version != 4 || ip.ihl < 5)
		return false;
	if (ip.frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
		return false;
	map_ipv4(p->from.address, ip.saddr);
	map_ipv4(p->to.address, ip.daddr);
	c->fragment = ip.frag_off & bpf_htons(IP_MORE_FRAGMENTS);
	c->protocol = ip.protocol;
	c->offset += ip.ihl * 4;
	c->remaining = (bpf_ntohs(ip.tot_len) ?: OVERSIZED) - ip.ihl * 4;
	return true;
}

static __always_inline bool read_ipv6(enum hook hook, void *ctx, struct cursor *c, struct packet *p)
{
	struct ipv6hdr ip;
	if (!load(hook, ctx, c->offset, &ip, sizeof(ip)) || ip.version != 6)
		return false;
	__builtin_memcpy(p->from.address, &ip.saddr, sizeof(ip.saddr));
	__builtin_memcpy(p->to.address, &ip.daddr, sizeof(ip.daddr));
	c->protocol = ip.nexthdr;
	c->offset += sizeof(ip);
	c->remaining = bpf_ntohs(ip.payload_len) ?: OVERSIZED;

	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		struct {
			__u8 next, length;
			__be16 fragment;
		} __attribute__((aligned(4))) header;
		if (c->protocol != IPPROTO_HOPOPTS && c->protocol != IPPROTO_ROUTING &&
		    c->protocol != IPPROTO_DSTOPTS && c->protocol != IPPROTO_FRAGMENT)
			break;
		if (!load(hook, ctx, c->offset, &header, sizeof(header)))
			return false;
		__u32 size = (header.length + 1) * 8;
		if (c->protocol == IPPROTO_FRAGMENT) {
			if (header.fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
				return false;
			c->fragment = true;
			size = 8;
		}
		c->protocol = header.next;
		c->offset += size;
		c->remaining -= size;
	}
	return true;
}

static __always_inline enum kind read_tcp(enum hook hook, void *ctx, struct cursor *c, struct packet *p)
{
	struct tcphdr tcp;
	if (!load(hook, ctx, c->offset, &tcp, sizeof(tcp)) || tcp.doff < 5)
		return KIND_NOTHING;
	p->from.port = tcp.source;
	p->to.port = tcp.dest;
	p->acknowledged = tcp.ack_seq;
	p->fin = tcp.fin;
	p->rst = tcp.rst;
	if (tcp.rst)
		return KIND_CONTROL;

	__s32 payload = c->remaining - tcp.doff * 4;
	if (payload < 0)
		return KIND_NOTHING;
	if (tcp.syn)
		return tcp.ack ? KIND_NOTHING : KIND_OPENING;
	// Some systems' keep-alives carry one byte. Unlike a keystroke, it is not pushed.
	return payload > 1 || (payload == 1 && tcp.psh) ? KIND_USE : KIND_CONTROL;
}

static __always_inline enum kind read_udp(enum hook hook, void *ctx, struct cursor *c, struct packet *p)
{
	struct udphdr udp __attribute__((aligned(4)));
	if (c->remaining < (__s32)sizeof(udp) || !load(hook, ctx, c->offset, &udp, sizeof(udp)))
		return KIND_NOTHING;
	p->from.port = udp.source;
	p->to.port = udp.dest;
	return KIND_OPENING;
}

// classify reads a packet of the given length whose IP header is at the offset.
static __always_inline enum kind classify(enum hook hook, void *ctx, __u32 length, __u32 offset, __be16 ethertype, struct packet *p)
{
	struct cursor c = {.offset = offset};
	bool is_ip = ethertype == bpf_htons(ETH_P_IP) ? read_ipv4(hook, ctx, &c, p) :
		     ethertype == bpf_htons(ETH_P_IPV6) && read_ipv6(hook, ctx, &c, p);
	if (!is_ip)
		return KIND_NOTHING;

	enum kind kind = KIND_NOTHING;
	if (c.protocol == IPPROTO_TCP)
		kind = read_tcp(hook, ctx, &c, p);
	else if (c.protocol == IPPROTO_UDP)
		kind = read_udp(hook, ctx, &c, p);
	p->from.protocol = p->to.protocol = c.protocol;

	if (kind != KIND_OPENING)
		return kind;
	if (c.fragment || c.remaining > OVERSIZED / 2)
		return KIND_USE;
	return c.offset + c.remaining <= length ? KIND_OPENING : KIND_NOTHING;
}

// classify_frame is classify for a packet that starts with an Ethernet header.
static __always_inline enum kind classify_frame(enum hook hook, void *ctx, __u32 length, struct packet *p)
{
	__u32 offset = 2 * ETH_ALEN;
	__be16 ethertype[2] __attribute__((aligned(4)));
	for (int tags = 0; tags <= MAX_VLAN_TAGS; tags++, offset += 4) {
		if (!load(hook, ctx, offset, ethertype, sizeof(ethertype)))
			break;
		if (ethertype[0] != bpf_htons(ETH_P_8021Q) && ethertype[0] != bpf_htons(ETH_P_8021AD))
			goto found;
	}
	return KIND_NOTHING;
found:
	return classify(hook, ctx, length, offset + 2, ethertype[0], p);
}

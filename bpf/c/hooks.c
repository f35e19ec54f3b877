// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// This file has the programs. None of them changes a packet. Unless a program holds
// the packet, it leaves the verdict to whatever comes next.

#include "watch.h"

// These are in the C library's headers, or only in newer kernels'.
#define AF_INET 2
#define SOCK_STREAM 1
#define TCX_NEXT (-1)
#define TCX_DROP 2
#define NF_DROP 0
#define NF_ACCEPT 1
struct bpf_nf_ctx {
	const void *state;
	struct __sk_buff *skb;
};
extern int bpf_dynptr_from_skb(struct __sk_buff *skb, __u64 flags, struct bpf_dynptr *ptr) __ksym;
extern __u32 bpf_dynptr_size(const struct bpf_dynptr *ptr) __ksym;

#define ALLOW 1
#define PROBE_NANOSECONDS (60 * 1000000000ULL)

SEC("xdp")
int warren_xdp(struct xdp_md *ctx)
{
	struct packet p = {};
	__u32 length = ctx->data_end - ctx->data;
	enum kind kind = classify_frame(HOOK_XDP, ctx, length, &p);
	return observe_packet(HOOK_XDP, ctx, ctx->ingress_ifindex, length, kind, &p) ? XDP_DROP : XDP_PASS;
}

SEC("tc")
int warren_tcx(struct __sk_buff *ctx)
{
	struct packet p = {};
	enum kind kind = classify_frame(HOOK_TC, ctx, ctx->len, &p);
	// The tag has been taken out of the frame, and would be missing when it is sent again.
	if (kind == KIND_OPENING && ctx->vlan_present)
		kind = KIND_USE;
	return observe_packet(HOOK_TC, ctx, ctx->ifindex, ctx->len, kind, &p) ? TCX_DROP : TCX_NEXT;
}

// warren_output sees the host's own packets before NAT, in order to hold their SYNs. It lets
// a datagram pass, because dropping one here would make the client's send fail.
SEC("netfilter")
int warren_output(struct bpf_nf_ctx *ctx)
{
	struct bpf_dynptr packet;
	__u8 version;
	if (bpf_dynptr_from_skb(ctx->skb, 0, &packet) || bpf_dynptr_read(&version, 1, &packet, 0, 0))
		return NF_ACCEPT;

	struct packet p = {};
	__u32 length = bpf_dynptr_size(&packet);
	enum kind kind = classify(HOOK_NETFILTER, &packet, length, 0, bpf_htons(version >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP), &p);
	if (kind == KIND_OPENING && p.to.protocol != IPPROTO_TCP)
		kind = KIND_USE;
	return observe_packet(HOOK_NETFILTER, &packet, 0, length, kind, &p) ? NF_DROP : NF_ACCEPT;
}

// warren_release is attached to nothing. The daemon runs it on a frame that was held. The frame
// then arrives on its interface again, so every network policy still applies to it.
SEC("tc")
int warren_release(struct __sk_buff *ctx)
{
	return bpf_clone_redirect(ctx, ctx->cb[0], BPF_F_INGRESS);
}

// observe_socket records that a socket is connecting or sending to an endpoint. The socket has
// no address of its own yet, so it counts as the client "::1" on the host and "::" in a pod.
// An endpoint can ignore those clients like any other.
static __always_inline int observe_socket(struct bpf_sock_addr *ctx, struct endpoint *to)
{
	to->port = ctx->user_port;
	to->protocol = ctx->type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
	struct watch *watch = find_watch(to);
	if (!watch)
		return ALLOW;

	char command[COMMAND_SIZE] = {};
	bpf_get_current_comm(command, sizeof(command));
	if (bpf_map_lookup_elem(&probers, command)) {
		bpf_sk_storage_get(&probing, ctx->sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);
		return ALLOW;
	}
	__u32 first = 0;
	struct state *s = bpf_map_lookup_elem(&state, &first);
	bool on_host = s && (!s->host || s->host == bpf_get_netns_cookie(ctx));
	struct endpoint client = {.address = {0, 0, 0, on_host ? bpf_htonl(1) : 0}};
	s = record_use(HOOK_SOCKET, watch, to, &client, false);
	if (s)
		send_empty_wake_event(s, to);
	return ALLOW;
}

static __always_inline int observe_socket4(struct bpf_sock_addr *ctx)
{
	struct endpoint to;
	map_ipv4(to.address, ctx->user_ip4);
	return observe_socket(ctx, &to);
}

static __always_inline int observe_socket6(struct bpf_sock_addr *ctx)
{
	struct endpoint to = {.address = {ctx->user_ip6[0], ctx->user_ip6[1], ctx->user_ip6[2], ctx->user_ip6[3]}};
	return observe_socket(ctx, &to);
}

SEC("cgroup/connect4")
int warren_connect4(struct bpf_sock_addr *ctx) { return observe_socket4(ctx); }

SEC("cgroup/connect6")
int warren_connect6(struct bpf_sock_addr *ctx) { return observe_socket6(ctx); }

SEC("cgroup/sendmsg4")
int warren_sendmsg4(struct bpf_sock_addr *ctx) { return observe_socket4(ctx); }

SEC("cgroup/sendmsg6")
int warren_sendmsg6(struct bpf_sock_addr *ctx) { return observe_socket6(ctx); }

// A probe has the same addresses as any client on the host's network. Just before
// its SYN, warren_sockops records its port, by which the other hooks recognise its packets.
SEC("sockops")
int warren_sockops(struct bpf_sock_ops *ctx)
{
	if (ctx->op != BPF_SOCK_OPS_TCP_CONNECT_CB)
		return ALLOW;
	struct bpf_sock *sk = ctx->sk;
	if (!sk || !bpf_sk_storage_get(&probing, sk, NULL, 0))
		return ALLOW;

	struct probe_key key = {.server = {.port = sk->dst_port, .protocol = IPPROTO_TCP}, .client_port = bpf_htons(sk->src_port)};
	if (sk->family == AF_INET)
		map_ipv4(key.server.address, sk->dst_ip4);
	else
		for (int i = 0; i < 4; i++)
			key.server.address[i] = sk->dst_ip6[i];
	__u64 until = bpf_ktime_get_coarse_ns() + PROBE_NANOSECONDS;
	bpf_map_update_elem(&probes, &key, &until, BPF_ANY);
	return ALLOW;
}

// The kernel offers bpf_dynptr_from_skb only to programs under a licence that is
// compatible with its own, which is why these files have two.
char licence[] SEC("license") = "GPL";

// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// This file acts on a classified packet: it records activity, and holds the packet if need be.
#pragma once

#include "classify.h"

// A wake event has room for one of these sizes. Most held packets are SYNs, which fit the small one.
#define SMALL_PACKET 160
#define LARGE_PACKET 2048

#define TICK_NANOSECONDS 1000000

static __always_inline struct watch *find_watch(const struct endpoint *endpoint)
{
	__u32 port = bpf_ntohs(endpoint->port), index = port / 64;
	__u64 *bits = bpf_map_lookup_elem(&ports, &index);
	if (!bits || !(*bits >> port % 64 & 1))
		return NULL;
	return bpf_map_lookup_elem(&endpoints, endpoint);
}

static __always_inline bool is_ignored(__u32 slot, const struct endpoint *client)
{
	struct ignored_key key = {.bits = 8 * (sizeof(key) - sizeof(key.bits)), .slot = slot};
	__builtin_memcpy(key.address, client->address, sizeof(key.address));
	return bpf_map_lookup_elem(&ignored, &key);
}

static __always_inline bool is_probe(const struct endpoint *server, const struct endpoint *client, __u64 now)
{
	struct probe_key key = {.server = *server, .client_port = client->port};
	__u64 *until = bpf_map_lookup_elem(&probes, &key);
	return until && now < *until;
}

static __always_inline __u64 clock_now(enum hook hook)
{
	// Netfilter programs are not offered the cheaper clock.
	return hook == HOOK_NETFILTER ? bpf_ktime_get_ns() : bpf_ktime_get_coarse_ns();
}

// record_use updates an endpoint's time of last use. It returns the state if the caller must send
// a wake event, and otherwise NULL.
static __always_inline struct state *record_use(enum hook hook, const struct watch *watch, const struct endpoint *server, const struct endpoint *client, bool holdable)
{
	__u32 slot = watch->slot, first = 0;
	__u64 now = clock_now(hook);
	__u64 *last = bpf_map_lookup_elem(&activity, &slot);
	bool holding = watch->role == ROLE_HOLDING;
	// A busy endpoint is handled once a tick, which saves lookups, wake events, and writes to
	// memory that all processors share. A packet that must be held is always handled.
	if (!last || ((__s64)(now - *last) < TICK_NANOSECONDS && !(holding && holdable)))
		return NULL;
	if (is_ignored(slot, client))
		return NULL;
	// Another machine's client may have the same port as a probe, and must still be held.
	if ((hook == HOOK_NETFILTER || !holding) && is_probe(server, client, now))
		return NULL;
	*last = now;

	struct state *s = holding ? bpf_map_lookup_elem(&state, &first) : NULL;
	return s && now < s->lease ? s : NULL;
}

static __always_inline bool copy_packet(enum hook hook, void *ctx, __u8 *to, __u64 length, const __u32 room)
{
	barrier_var(length); // The compiler must keep the next check in a form that the verifier accepts.
	if (length < 1 || length > room)
		return false;
	if (hook == HOOK_NETFILTER)
		return bpf_dynptr_read(to, length, ctx, 0, 0) == 0;
	if (hook == HOOK_TC)
		return bpf_skb_load_bytes(ctx, 0, to, length) == 0;

	// The bytes are copied by hand, because bpf_xdp_load_bytes needs Linux 5.18.
	struct xdp_md *xdp = ctx;
	__u8 *from = (void *)(long)xdp->data, *end = (void *)(long)xdp->data_end;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < room && from + 1 <= end; i++)
		to[i] = *from++;
	return true;
}

static __always_inline void send_wake_event(enum hook hook, void *ctx, struct state *s, struct wake_event event, const __u32 room)
{
	struct wake_event *record = bpf_ringbuf_reserve(&wake_events, sizeof(event) + room, 0);
	if (!record) {
		__sync_fetch_and_add(&s->lost, 1);
		return;
	}
	if (room && !copy_packet(hook, ctx, (__u8 *)(record + 1), event.length, room))
		event.length = 0;
	*record = event;
	bpf_ringbuf_submit(record, 0);
}

// send_empty_wake_event asks for a wake on behalf of a client that cannot be held.
static __always_inline void send_empty_wake_event(struct state *s, const struct endpoint *endpoint)
{
	send_wake_event(HOOK_SOCKET, NULL, s, (struct wake_event){.endpoint = *endpoint}, 0);
}

// track_request keeps a connection in requests from its client's data until the reply or its end.
// A FIN from the client is not the end, because the client may still be waiting.
static __always_inline void track_request(enum hook hook, const struct watch *watch, enum kind kind, const struct packet *p)
{
	struct connection key = {.server = p->to, .client = p->from};
	struct request *request = bpf_map_lookup_elem(&requests, &key);
	if (kind != KIND_USE) {
		if (request && (kind == KIND_OPENING || p->rst || p->acknowledged != request->acknowledged))
			bpf_map_delete_elem(&requests, &key);
		return;
	}
	struct request next = {.sent = clock_now(hook), .acknowledged = p->acknowledged};
	// A SYN that could not be held acknowledges nothing, and no pod is behind a holding endpoint.
	if (request)
		*request = next;
	else if (next.acknowledged && watch->role != ROLE_HOLDING && !is_ignored(watch->slot, &p->from) && !is_probe(&p->to, &p->from, next.sent))
		bpf_map_update_elem(&requests, &key, &next, BPF_ANY);
}

// observe_packet reports whether the hook must drop a packet because it is held. The packet is
// dropped even if the ring buffer is full: a client retries after silence, but not after a refusal.
static __always_inline bool observe_packet(enum hook hook, void *ctx, __u32 interface, __u32 length, enum kind kind, const struct packet *p)
{
	if (kind == KIND_NOTHING)
		return false;
	// The client of a download sends only acknowledgements, so the backend's packets count too.
	struct watch *watch = find_watch(&p->from);
	if (watch && watch->role == ROLE_BACKEND && kind != KIND_CONTROL)
		record_use(hook, watch, &p->from, &p->to, false);
	if (watch && (p->fin || p->rst)) // A client does not acknowledge a reset.
		bpf_map_delete_elem(&requests, &(struct connection){.server = p->from, .client = p->to});

	bool holdable = kind == KIND_OPENING && length <= LARGE_PACKET;
	watch = find_watch(&p->to);
	if (!watch)
		return false;
	if (p->to.protocol == IPPROTO_TCP)
		track_request(hook, watch, kind, p);
	struct state *s = kind != KIND_CONTROL ? record_use(hook, watch, &p->to, &p->from, holdable) : NULL;
	if (!s)
		return false;

	struct wake_event event = {.endpoint = p->to, .interface = interface, .length = length};
	if (!holdable) {
		send_empty_wake_event(s, &p->to);
		return false;
	}
	if (length <= SMALL_PACKET)
		send_wake_event(hook, ctx, s, event, SMALL_PACKET);
	else
		send_wake_event(hook, ctx, s, event, LARGE_PACKET);
	return true;
}

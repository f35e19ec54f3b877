// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// This file has the maps that the programs share with the daemon. Package bpf mirrors these types.
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAX_ENDPOINTS 65536
#define MAX_REQUESTS 16384
#define MAX_PROBERS 8
#define COMMAND_SIZE 16

// An endpoint is an address, a port and a protocol. IPv4 addresses are mapped into IPv6.
struct endpoint {
	__be32 address[4];
	__be16 port;
	__u16 protocol;
};

// A frontend is where clients address a Service, and a backend where its pods serve.
enum role { ROLE_FRONTEND, ROLE_HOLDING, ROLE_BACKEND };

struct watch {
	__u32 slot;
	__u32 role;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_ENDPOINTS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct endpoint);
	__type(value, struct watch);
} endpoints SEC(".maps");

// ports has a bit for each port that some endpoint uses, so that most packets need no hashing.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 65536 / 64);
	__type(key, __u32);
	__type(value, __u64);
} ports SEC(".maps");

// activity has, for each slot, the time of its endpoint's last use on CLOCK_MONOTONIC_COARSE.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_ENDPOINTS);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, __u64);
} activity SEC(".maps");

struct ignored_key {
	__u32 bits;
	__u32 slot;
	__be32 address[4];
};

// ignored has, for each slot, the clients whose packets do not count as use.
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(max_entries, 4 * MAX_ENDPOINTS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct ignored_key);
	__type(value, __u8);
} ignored SEC(".maps");

struct probe_key {
	struct endpoint server;
	__be16 client_port;
	__u16 zero;
};

// probes has the probes that this node has made, each with the time at which it is forgotten.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct probe_key);
	__type(value, __u64);
} probes SEC(".maps");

// probers has the names of the programs whose connections are probes.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PROBERS);
	__type(key, char[COMMAND_SIZE]);
	__type(value, __u8);
} probers SEC(".maps");

// probing marks those programs' sockets, from connect until the kernel has chosen a port.
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, __u32);
} probing SEC(".maps");

struct connection {
	struct endpoint server, client;
};

struct request {
	// sent is when the client last sent data, and acknowledged is how much of the
	// server's data it had received by then.
	__u64 sent;
	__be32 acknowledged;
	__u32 zero;
};

// requests has the TCP connections whose last data went to an endpoint. A reply is recognised
// by the client's acknowledgement of it, because NAT gives the reply itself other addresses.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, MAX_REQUESTS);
	__type(key, struct connection);
	__type(value, struct request);
} requests SEC(".maps");

// A wake_event tells the daemon of a client at an endpoint with ROLE_HOLDING. If the packet was
// held, it follows the struct. It is an Ethernet frame, or if interface is zero, an IP packet
// that this host sent.
struct wake_event {
	struct endpoint endpoint;
	__u32 interface;
	__u32 length;
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} wake_events SEC(".maps");

struct state {
	// lease is the time after which nothing is held. A daemon that hangs stops renewing it.
	__u64 lease;
	// lost counts the wake events that did not fit in the ring buffer.
	__u64 lost;
	// host is the cookie of the host's network namespace, or zero if it is unknown.
	__u64 host;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct state);
} state SEC(".maps");

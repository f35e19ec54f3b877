package etcdtest

import _ "unsafe" // For go:linkname.

// watchDone is the Done channel of the contexts under which etcd's client watches.
//
//go:linkname watchDone go.etcd.io/etcd/client/v3.valCtxCh
var watchDone chan struct{}

// The client never closes that channel, but waits on it during every watch. As it
// is made outside any synctest bubble, that would stop a bubble's clock. A nil
// channel is the other way for a context to say that it never ends. This must
// happen before any client exists, which only init can promise.
func init() {
	if watchDone == nil {
		panic("etcd's client no longer has valCtxCh: remove test/etcdtest/bubble.go, and see whether ./controlplane/election still passes")
	}
	watchDone = nil
}

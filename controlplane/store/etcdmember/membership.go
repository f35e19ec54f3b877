package etcdmember

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
)

// An initialCluster is what a member without data tells etcd when it starts.
type initialCluster struct {
	peers []peer
	// existing is false for a founding member.
	existing bool
}

// A memberList is a cluster's members, as one of them knows them.
type memberList []*membership.Member

// find returns the entry at p's URL, or an empty one.
func (list memberList) find(p peer) *membership.Member {
	for _, entry := range list {
		if slices.Contains(entry.PeerURLs, p.url()) {
			return entry
		}
	}
	return new(membership.Member)
}

// within returns an error if the list has a member that is none of the peers.
func (list memberList) within(peers []peer) error {
	for _, entry := range list {
		if !slices.ContainsFunc(peers, func(p peer) bool { return slices.Contains(entry.PeerURLs, p.url()) }) {
			return fmt.Errorf("the cluster has a member at %s, which --members does not list", entry.PeerURLs)
		}
	}
	return nil
}

// A step is what a member without data does next.
type step int

const (
	foundCluster step = iota // Start as a founding member.
	removeSelf               // Remove the member that it was.
	addSelf                  // Add itself.
	joinCluster              // Start as the member that it added.
)

// nextStep decides from the lists of all other members that have data.
//
// Raft relies on each member to remember its votes and its log, so one that has
// run before must not start empty under the same ID. It gets a new one by being
// removed and added. Each step shows in the lists, so a crash between two is
// harmless.
func nextStep(self peer, peers []peer, lists []memberList) (step, error) {
	if len(lists) == 0 {
		return foundCluster, nil
	}
	list := lists[0]
	entry := list.find(self)
	for _, other := range lists[1:] {
		if theirs := other.find(self); len(other) != len(list) || theirs.ID != entry.ID || hasRun(theirs) != hasRun(entry) {
			return 0, errors.New("the other members do not agree on who belongs to the cluster")
		}
	}
	if err := list.within(peers); err != nil {
		return 0, err
	}
	switch {
	case entry.ID == 0:
		return addSelf, nil
	case hasRun(entry) && len(lists) <= len(list)/2:
		return 0, errors.New("most members have lost their data, so the cluster cannot go on; empty the last one's data directory too and restart it")
	case hasRun(entry):
		return removeSelf, nil
	case entry.Name == "": // Only founders are named before they have run.
		return joinCluster, nil
	}
	return foundCluster, nil
}

func hasRun(entry *membership.Member) bool { return len(entry.ClientURLs) > 0 }

package crds

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func named(owner, name, service string) *RDEAgent {
	a := &RDEAgent{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       RDEAgentSpec{Owner: owner, Services: []Service{{Name: service, Port: 80, Protocol: ProtocolHTTP}}},
	}
	a.Default()
	return a
}

// People bookmark these names, so a change to any of them is a breaking change.
func TestIdentitiesAreStable(t *testing.T) {
	a := named("alice", "studio", "files")
	long := named("alice", strings.Repeat("n", 63), "files")
	for _, c := range [][2]string{
		{a.WorkloadID(), "user-alice-studio"},
		{a.ServiceID("ssh"), "user-alice-studio-ssh"},
		{a.Host("files", "a.example"), "files.user-alice-studio.a.example"},
		{a.FlatHost("files", "a.example"), "files--user-alice-studio.a.example"},
		{OwnerSlug("1234"), "1234"},
		{OwnerSlug("alice@example.com"), "aliceexample076gzqgp4byjl6"},
		{OwnerSlug("a-b"), "ab02rbwfvt5siijd"},
		{OwnerSlug("李"), "0yftgpstyhgqbd"},
		{long.WorkloadID(), "user-alice-" + strings.Repeat("n", 38) + "0xdsi2e76kt54e"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

// checkDistinct fails if a label is invalid, or is shared when it must not be.
func checkDistinct(t *testing.T, a, b *RDEAgent) {
	t.Helper()
	labels := func(x *RDEAgent) (workload, flat string) {
		service := x.Spec.Services[0].Name
		workload, flat = x.WorkloadID(), strings.TrimSuffix(x.FlatHost(service, "test"), ".test")
		for _, label := range []string{workload, flat, x.ServiceID(service)} {
			if errs := validation.IsDNS1123Label(label); errs != nil {
				t.Fatalf("%q: %v", label, errs)
			}
		}
		return workload, flat
	}
	workloadA, flatA := labels(a)
	workloadB, flatB := labels(b)
	sameWorkload := a.Spec.Owner == b.Spec.Owner && a.Name == b.Name
	sameService := sameWorkload && a.Spec.Services[0].Name == b.Spec.Services[0].Name
	if (workloadA == workloadB) != sameWorkload || (flatA == flatB) != sameService {
		t.Fatalf("%q/%s and %q/%s have labels %s, %s and %s, %s", a.Spec.Owner, a.Name, b.Spec.Owner, b.Name, workloadA, flatA, workloadB, flatB)
	}
}

// checkUnforgeable splits a's labels into names in every possible way, and checks that none yields the same labels.
func checkUnforgeable(t *testing.T, a *RDEAgent) {
	t.Helper()
	service := a.Spec.Services[0].Name
	for _, label := range []string{service + "--" + a.WorkloadID(), strings.TrimSuffix(a.FlatHost(service, "test"), ".test")} {
		for i := range label {
			rest, ok := strings.CutPrefix(label[i:], "--user-")
			for j := 0; ok && j < len(rest); j++ {
				if rest[j] != '-' {
					continue
				}
				if b := named(rest[:j], rest[j+1:], label[:i]); len(b.Validate()) == 0 {
					checkDistinct(t, a, b)
				}
			}
		}
	}
}

func TestHostsAtEveryLength(t *testing.T) {
	for owner := 1; owner <= 70; owner++ {
		for _, name := range []int{1, 20, 40, 63} {
			for _, service := range []int{1, 41, 42, 43, 47, 48, 49, 63} {
				a := named(strings.Repeat("o", owner), strings.Repeat("n", name), strings.Repeat("s", service))
				checkUnforgeable(t, a)
				checkDistinct(t, a, named(a.Spec.Owner, a.Name[1:]+"x", a.Spec.Services[0].Name))
				checkDistinct(t, a, named(a.Spec.Owner, a.Name, a.Spec.Services[0].Name[1:]+"x"))
			}
		}
	}
}

func FuzzHosts(f *testing.F) {
	long := strings.Repeat("x", 63)
	f.Add("a-b", "c", "web", "a", "b-c", "web")
	f.Add("Alice", "c", "web", "alice", "c", "web")
	f.Add("a.b", "c", "web", OwnerSlug("a.b"), "c", "web")
	f.Add("a", "x--user-b-c", "web", "b", "c", "web")
	f.Add(long+long, long, long, long+long+"y", long, long)
	f.Fuzz(func(t *testing.T, ownerA, nameA, serviceA, ownerB, nameB, serviceB string) {
		a, b := named(ownerA, nameA, serviceA), named(ownerB, nameB, serviceB)
		if len(a.Validate()) > 0 || len(b.Validate()) > 0 {
			t.Skip()
		}
		checkDistinct(t, a, b)
		checkUnforgeable(t, a)
	})
}

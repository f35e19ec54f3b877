// Package released checks that today's programs find everything that a release stored.
//
// Each folder in testdata is named after a release's commit, and has what that
// release's programs wrote. The keys and tokens in it are for tests only. They are
// public, and have never protected anything.
//
//	machine/data-dir.tar.gz     the data directory of "warrend up", after a clean stop
//	machine/backup.gz           "warrend backup" of the same installation, while it ran
//	machine/sidecar-etcd.json   the etcd of a provider's "warrend core"
//	kubernetes/objects.json     the objects of a control plane, its operator and a sidecar
//	kubernetes/etcd.json        that control plane's etcd
//	kubernetes/backup.gz        "warrend backup --kubernetes"
//	*/record.json               the credentials, and what the release's API answered
//
// The tests know Warren only through its programs. They want each recorded field
// to have the same value today, and allow further fields.
//
// # Adding a release
//
// The flag -write makes a folder with the programs that it names, before the tests
// run. Those programs must be in the bin of their source tree, where the CRDs are too.
// Agents report their host's name, so the commands hide the real one.
//
//	mkdir /tmp/release && git archive COMMIT | tar -x -C /tmp/release
//	make -C /tmp/release build
//	unshare -Uru sh -c 'hostname fixture &&
//		go test -tags e2e ./test/released -write /tmp/release/bin -release COMMIT'
//
// Never write a folder again to make a test pass. The one reason to do so is age: no
// user token can last over ten years, and the tests say so when these have run out.
package released

// Package dist tests Warren as it reaches people: as a release from make dist, and
// as a clone. Both are used outside the checkout, and by a user who is not root.
//
// The tests themselves need root, for namespaces. Run them with
// `make e2e E2E=./test/dist`.
package dist

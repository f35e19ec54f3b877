// Package acme tests automatic certificates, with the real programs and with Pebble as
// the CA, which checks each challenge. The tests run in a network namespace that has
// only loopback, so no other CA or resolver can be reached. They need root and the e2e tag.
package acme

//go:build e2e

package tunnel

import "testing"

func TestStreamLimitOnEveryTransport(t *testing.T) { onEveryTransport(t, testStreamLimit) }

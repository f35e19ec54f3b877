//go:build !(e2e && linux)

package monitoring

import (
	"testing"

	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

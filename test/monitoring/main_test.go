//go:build !(e2e && linux)

package monitoring

import (
	"testing"

	"github.com/warren-rde/warren/internal/rig/rigtest"
)

func TestMain(m *testing.M) { rigtest.Main(m) }

//go:build !linux

package supervise

import (
	"context"
	"errors"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// CanPause says whether Pause works on this system. Only Linux keeps a daemon among the
// descendants of the process that started it.
const CanPause = false

// Paused is the result of Pause.
type Paused struct{ All, Running []proc.Process }

// Pause fails.
func Pause() (*Paused, error) { return nil, errors.ErrUnsupported }

// Resume does nothing.
func (*Paused) Resume() {}

// OfferMemory does nothing.
func (*Paused) OfferMemory(context.Context) error { return nil }

// Descendants fails.
func Descendants() ([]proc.Process, error) { return nil, errors.ErrUnsupported }

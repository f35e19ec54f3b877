//go:build !linux

package agent

import "errors"

func askKernel() (listeners, error) { return nil, errors.ErrUnsupported }

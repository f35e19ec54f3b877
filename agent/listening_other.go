//go:build !linux

package agent

import "errors"

func askKernel() (map[uint16]bool, error) { return nil, errors.ErrUnsupported }

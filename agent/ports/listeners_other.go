//go:build !linux

package ports

import "errors"

func listenersFromNetlink() (listeners, error) { return nil, errors.ErrUnsupported }

func udpPortsFromNetlink() (udpPorts, error) { return udpPorts{}, errors.ErrUnsupported }

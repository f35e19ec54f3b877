package store

import (
	"fmt"
	"strconv"
)

const (
	// formatVersion counts changes that older programs cannot work with. New
	// keys and new fields are not among them.
	formatVersion = 1
	// Restoring is stored in place of the format version until a restore is complete.
	Restoring = "restoring"
)

// Format returns the format version as it is stored.
func Format() []byte { return []byte(strconv.Itoa(formatVersion)) }

// CheckFormat fails with ErrIncompatible unless this program can work with the
// format version that was found in the place named where.
func CheckFormat(where string, value []byte) error {
	if string(value) == Restoring {
		return fmt.Errorf("%w: a restore into %s has not finished; run \"warrend restore\" again if it has stopped", ErrIncompatible, where)
	}
	found, err := strconv.Atoi(string(value))
	if err != nil {
		return fmt.Errorf("%w: %s holds no format version", ErrIncompatible, where)
	}
	if found > formatVersion {
		return fmt.Errorf("%w: %s has format version %d, newer than this program's %d; upgrade warrend", ErrIncompatible, where, found, formatVersion)
	}
	return nil
}

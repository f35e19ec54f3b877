package link

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/warren-rde/warren/internal/atomicfile"
)

// pinName is the file with the ID of the only user who may take the link. It is in the share
// directory so that it outlasts the agent.
const pinName = "link.uid"

// pin returns an error unless the link is uid's. It becomes theirs if they are the first, or root,
// who could become any user anyway.
func pin(dir string, uid int) error {
	switch pinned, err := os.ReadFile(filepath.Join(dir, pinName)); {
	case err == nil && string(pinned) == strconv.Itoa(uid):
		return nil
	case errors.Is(err, fs.ErrNotExist), uid == 0:
		return writePin(dir, uid)
	case err != nil:
		return err
	default:
		return fmt.Errorf("the link belongs to user %.10s, and not to user %d", pinned, uid)
	}
}

func writePin(dir string, uid int) error {
	return atomicfile.Replace(filepath.Join(dir, pinName), []byte(strconv.Itoa(uid)), 0o644)
}

// Unpin lets the next user who connects take the link. It is for a new container, before that starts.
func Unpin(dir string) error {
	if err := os.Remove(filepath.Join(dir, pinName)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

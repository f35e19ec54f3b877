package instance

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

// A reason that is not listed has no series until it happens, and rate() misses that first time.
func TestEveryRefusalStartsAtZero(t *testing.T) {
	reason := regexp.MustCompile(`(?:Problem\{http\.\w+, |Metrics\.Refused\()"(\w+)"`)
	used, dataplane := []string{tunnel.NoSuchService, tunnel.CannotResume, tunnel.LoginExpired}, os.DirFS("../..")
	must.Do(t, fs.WalkDir(dataplane, ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			for _, match := range reason.FindAllSubmatch(must.Value(fs.ReadFile(dataplane, path)), -1) {
				used = append(used, string(match[1]))
			}
		}
		return err
	}))
	slices.Sort(used)
	used = slices.Compact(used)
	if !slices.Equal(used, refusalReasons) {
		t.Errorf("the code refuses for\n%q, but refusalReasons has\n%q", used, refusalReasons)
	}
}
